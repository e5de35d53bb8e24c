#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "core/tensor/result_writer.hpp"
#include "tests/app/user.hpp"

namespace tjit {
namespace {

using Values = std::vector<double>;
using Layout = std::vector<std::pair<std::string, Shape>>;

constexpr int64_t kVocabulary = 50;
constexpr int64_t kWidth = 24;
constexpr int64_t kContext = 12;
constexpr int64_t kPromptLength = 4;

Layout gpt2_layout() {
  Layout layout{{"wte.weight", {kVocabulary, kWidth}}, {"wpe.weight", {kContext, kWidth}}};
  const auto add = [&](const std::string& name, const Shape& shape) {
    layout.emplace_back(name + ".weight", shape);
    layout.emplace_back(name + ".bias", Shape{shape.back()});
  };
  add("ln_f", {kWidth});
  for (const std::string layer : {"h.0.", "h.1."}) {
    add(layer + "ln_1", {kWidth});
    add(layer + "ln_2", {kWidth});
    add(layer + "attn.c_attn", {kWidth, 3 * kWidth});
    add(layer + "attn.c_proj", {kWidth, kWidth});
    add(layer + "mlp.c_fc", {kWidth, 4 * kWidth});
    add(layer + "mlp.c_proj", {4 * kWidth, kWidth});
  }
  return layout;
}

Layout llama_layout() {
  Layout layout{{"model.embed_tokens.weight", {kVocabulary, kWidth}}, {"model.norm.weight", {kWidth}}};
  const Layout parts{{"input_layernorm", {kWidth}},
                     {"post_attention_layernorm", {kWidth}},
                     {"self_attn.q_proj", {kWidth, kWidth}},
                     {"self_attn.k_proj", {kWidth / 2, kWidth}},
                     {"self_attn.v_proj", {kWidth / 2, kWidth}},
                     {"self_attn.o_proj", {kWidth, kWidth}},
                     {"mlp.gate_proj", {2 * kWidth, kWidth}},
                     {"mlp.up_proj", {2 * kWidth, kWidth}},
                     {"mlp.down_proj", {kWidth, 2 * kWidth}}};
  for (const int layer : {0, 1}) {
    for (const auto& [part, shape] : parts)
      layout.emplace_back(fmt::format("model.layers.{}.{}.weight", layer, part), shape);
  }
  return layout;
}

/// Has a prompt, and the random weights of a model of two layers.
struct Author : User {
  Author() { save("prompt", {DType::I64, {kPromptLength}}, {3, 41, 15, 9}); }

  void save_weights(const Layout& layout, DType dtype) const {
    std::mt19937 bits(1);
    std::vector<NamedTensor> weights;
    for (const auto& [name, shape] : layout) {
      HostTensor tensor(TensorType{dtype, shape});
      for (int64_t i = 0; i < tensor.type().size(); ++i)
        tensor.set(i, Scalar::from_double(dtype, static_cast<double>(bits() % 129) / 64 - 1));
      weights.push_back({name, tensor});
    }
    write_tensors(*this / "weights.safetensors", weights);
  }

  /// The whole text, prompt included.
  Values generate(const std::string& graph, const std::string& flags) const {
    succeeds(fmt::format("tjit run '{}/graphs/{}' --set layers=2 --set context={} -i prompt=prompt.npy --out out {}",
                         TJIT_SOURCE_DIR, graph, kContext, flags));
    Values text = values_in("out/text.npy");
    text.resize(static_cast<size_t>(values_in("out/position.npy").at(0)));
    return text;
  }
};

struct Gpt2Author : Author {
  Gpt2Author() { save_weights(gpt2_layout(), DType::F32); }

  Values generate(const std::string& flags) const {
    return Author::generate("gpt2_generate.toml", "--backend omp --set heads=2 -i gpt=weights.safetensors " + flags);
  }

  /// A row for each token, from the graph that has no cache.
  std::vector<Values> uncached_logits(const Values& text) const {
    save("tokens", {DType::I64, {std::ssize(text)}}, text);
    succeeds("tjit run '" TJIT_SOURCE_DIR
             "/graphs/gpt2.toml' --backend omp --set heads=2 -i gpt=weights.safetensors -i tokens=tokens.npy -o whole");
    const Values all = values_in("whole/logits.npy");
    std::vector<Values> rows;
    for (auto row = all.begin(); row != all.end(); row += kVocabulary) rows.emplace_back(row, row + kVocabulary);
    return rows;
  }

  /// For each generated token, how many others the uncached graph found likelier.
  std::set<int64_t> ranks_in(const Values& text) const {
    const std::vector<Values> logits = uncached_logits(text);
    std::set<int64_t> ranks;
    for (size_t i = kPromptLength; i < text.size(); ++i) {
      const double chosen = logits[i - 1].at(static_cast<size_t>(text[i]));
      ranks.insert(std::ranges::count_if(logits[i - 1], [&](double other) { return other > chosen; }));
    }
    return ranks;
  }
};

double largest_difference(const Values& a, const Values& b) {
  REQUIRE(a.size() == b.size());
  double largest = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    REQUIRE(std::isfinite(a[i] - b[i]));
    largest = std::max(largest, std::abs(a[i] - b[i]));
  }
  return largest;
}

TEST_CASE_METHOD(Gpt2Author, "greedy decoding with a cache agrees with the graph that has none") {
  const Values text = generate("");
  REQUIRE(text.size() == kContext);
  CHECK(ranks_in(text) == std::set<int64_t>{0});
  CHECK(largest_difference(values_in("out/logits.npy"), uncached_logits(text).back()) < 1e-3);
}

TEST_CASE_METHOD(Gpt2Author, "decoding stops at the end of the text") {
  Values text = generate("");
  text.resize(kPromptLength + 1);
  CHECK(generate(fmt::format("--set end_of_text={}", static_cast<int>(text.back()))) == text);
}

TEST_CASE_METHOD(Gpt2Author, "sampling draws from the k likeliest tokens, as the seed says") {
  const std::string sampling = "--set top_k=3 -i temperature=100 -i seed=";
  const Values text = generate(sampling + "1");
  CHECK(ranks_in(text) == std::set<int64_t>{0, 1, 2});
  CHECK(generate(sampling + "1") == text);
  CHECK(generate(sampling + "2") != text);
}

TEST_CASE_METHOD(Author, "a Llama that decodes token by token ends as one that reads the text whole") {
  save_weights(llama_layout(), DType::BF16);
  const std::string model = "--backend omp --set key_heads=2 --set depth=6 -i llama=weights.safetensors ";
  const Values text = generate("llama_generate.toml", model + "--set end_of_text=-1");
  REQUIRE(text.size() == kContext);
  const Values logits = values_in("out/logits.npy");
  const Values cache = values_in("out/cache.npy");

  save("prompt", {DType::I64, {kContext}}, text);
  CHECK(generate("llama_generate.toml", model + "--routine prefill") == text);
  CHECK(largest_difference(values_in("out/logits.npy"), logits) < 1e-3);
  CHECK(largest_difference(values_in("out/cache.npy"), cache) < 1e-3);
}

}  // namespace
}  // namespace tjit
