#include <algorithm>

#include "core/plan/arrange.hpp"
#include "core/support/file.hpp"
#include "tests/catch.hpp"
#include "tests/compiler/generated.hpp"

namespace tjit {
namespace {

constexpr const char* kValues = R"toml(
[inputs]
x = "f32[512, 768]"
z = "f32[512, 768]"
q = "f32[12, 1024, 64]"
k = "f32[12, 1024, 64]"
v = "f32[12, 1024, 64]"
tall = "f32[20000, 100]"
points = "f32[2048, 3]"
ids = "i64[512]"
long = "f32[10000000]"
places = "i64[10000000]"
x_bf16 = "bf16[512, 768]"
w_bf16 = "bf16[768, 768]"
b_bf16 = "bf16[768]"
image = "f32[2, 64, 56, 56]"
[weights]
w = "f32[768, 768]"
b = "f32[768]"
filters = "f32[64, 64, 3, 3]"
[functions]
"smooth(u, i)" = "(pad(u, 1)[:-2, 1:-1] + pad(u, 1)[2:, 1:-1] + pad(u, 1)[1:-1, 2:] + u) / 3"
"layer(h, i)" = "tanh(h @ w + b)"
"noisy(h, i)" = "h + normal([512, 768], seed=i) @ w"
"append(h, i)" = "concatenate([h, x[:1] + i])"
"causal(s)" = "where(tril(ones([1024, 1024], dtype=bool)), s, -inf)"
"pull(d)" = "sum(d * rsqrt(sum(d * d, axis=-1, keepdims=True) + 0.1) ** 3, axis=1)"
)toml";

Generated generated(const std::string& expression, const Target& target = kCpu, const GenerateOptions& options = {}) {
  return {fmt::format("{}[outputs]\ny = \"{}\"\n", kValues, expression), target, options};
}

int64_t count(const plan::Plan& plan, plan::Buffer::Role role) {
  return std::ranges::count(plan.buffers, role, &plan::Buffer::role);
}

TEST_CASE("what can be one kernel is, with nothing stored between its stages") {
  const std::string expression = GENERATE(
      "gelu(x + b) * z", "layer_norm(x + z, b, b)", "softmax(x)", "log_softmax(x * 2)", "relu(x @ w + b) + z",
      "(x - mean(x, axis=1, keepdims=True)) / std(x, axis=1, keepdims=True)", "silu(x @ w) * (z @ w)",
      "attention(q, k, v, causal=True)", "softmax(q @ k.mT / 8) @ v", "fold(smooth, x, range(4))",
      "pull(points[None] - points[:, None])", "max_pool(x[None], 3, padding=1)", "concatenate([x, -z], axis=1).T");
  INFO(expression);
  const Generated result = generated(expression);
  CHECK(result.step().launches.size() == 1);
  CHECK(count(result.plan, plan::Buffer::Role::Temporary) == 0);
}

TEST_CASE("a GPU fuses rows too, and leaves large products to its library") {
  CHECK(generated("layer_norm(x + z, b, b)", kGpu).step().launches.size() == 1);
  const Generated product = generated("q.reshape(-1, 64) @ k.reshape(-1, 64).T", kGpu);
  REQUIRE(product.step().launches.size() == 1);
  const auto& call = std::get<plan::MatmulCall>(product.step().launches[0].call);
  CHECK(std::tie(call.m, call.n, call.k, call.b.row, call.b.column) == std::tuple(12288, 12288, 64, 1, 64));
}

TEST_CASE("a GPU's library also rounds a product and adds its bias") {
  const Generated product = generated("x_bf16 @ w_bf16 + b_bf16", kGpu);
  REQUIRE(product.step().launches.size() == 1);
  const auto& call = std::get<plan::MatmulCall>(product.step().launches[0].call);
  CHECK(call.has_bias);
  CHECK(call.c.dtype == DType::BF16);
}

TEST_CASE("without optimisation each primitive is a kernel") {
  CHECK(generated("exp(x) * z + x", kCpu, {.optimise = false}).step().launches.size() == 3);
}

TEST_CASE("repeated layers share their code") {
  const Generated layers = generated("fold(layer, x, range(12))");
  CHECK(layers.step().launches.size() == 12);
  CHECK(layers.plan.kernels.size() == 1);
  CHECK(generated("fold(noisy, x, range(40))").plan.kernels.size() <= 4);
}

TEST_CASE("a tensor that grows part by part is filled once") {
  const Generated grown = generated("fold(append, x, range(100))");
  CHECK(count(grown.plan, plan::Buffer::Role::Temporary) == 0);
  CHECK(grown.plan.kernels.size() <= 4);
}

TEST_CASE("a causal mask ends the loops early, however it is spelled") {
  const std::string expression =
      GENERATE("attention(q, k, v, causal=True)", "softmax(causal(q @ k.mT)) @ v",
               "softmax(where(tril(ones([1024, 1024])) == 0, -inf, q @ k.mT)) @ v",
               "softmax(where(arange(1024)[:, None] < arange(1024), -inf, q @ k.mT / 8)) @ v");
  const std::string schedule = generated(expression).stages.at("schedule");
  CHECK_THAT(schedule.substr(schedule.rfind("reduce")), ContainsSubstring("serial limit"));
}

TEST_CASE("work on weights alone is done once") {
  const Generated result = generated("x @ (w * exp(b))");
  CHECK(result.step().launches.size() == 1);
  CHECK_FALSE(result.plan.setup.launches.empty());
}

TEST_CASE("weights are packed ahead only for several steps") {
  CHECK(generated("x @ w").plan.setup.launches.empty());
  CHECK(generated("x @ w", kCpu, {.repeats = true}).plan.setup.launches.size() == 1);
}

TEST_CASE("an index is checked unless its range is proved") {
  CHECK(generated("x[ids]").step().checks.size() == 1);
  CHECK(generated("x[ids % 512]").step().checks.empty());
  CHECK(generated("x[astype(floor(clip(b, 0, 511.5)), i64)]").step().checks.empty());
  CHECK(generated("x[astype(ceil(clip(b, 0, 511.5)), i64)]").step().checks.size() == 1);
  CHECK(generated("w[argmax(x, axis=1)]").step().checks.empty());
}

/// Of the kernels in a step that would take one thread a quarter of a millisecond or more.
int64_t fewest_items(const Generated& result) {
  int64_t fewest = INT64_MAX;
  for (const plan::Launch& launch : result.step().launches) {
    const plan::Kernel& kernel = result.plan.kernels[std::get<plan::KernelCall>(launch.call).kernel];
    if (plan::estimated_nanoseconds(kernel) >= 250'000) fewest = std::min(fewest, kernel.items);
  }
  return fewest;
}

TEST_CASE("a large kernel has work for 64 threads") {
  const std::string expression = GENERATE(
      "x @ w", "sum(long)", "argmax(long)", "sum(long.reshape(-1, 100), axis=0)", "tall.T @ tall", "attention(q, k, v)",
      "long + 1", "sort(long)", "argsort(long.reshape(2, -1))", "topk(long, 10)[1]", "cumsum(long)", "cumsum(long[1:])",
      "cumsum(long.reshape(-1, 1000), axis=0)", "scatter_add(long[:50000], places, long)",
      "scatter(long[:50000], places, long)", "scatter_add(tall, places[:100000], long.reshape(-1, 100))",
      "scatter(tall, places[:100000], exp(long).reshape(-1, 100))");
  INFO(expression);
  const int64_t items = fewest_items(generated(expression));
  CHECK(items >= 64);
  CHECK(items < INT64_MAX);
}

TEST_CASE("so has each large kernel of the benchmarks") {
  const std::string folder = TJIT_SOURCE_DIR "/graphs/benchmarks";
  for (const std::string& name : list_folder(folder)) {
    if (!name.ends_with(".toml")) continue;
    INFO(name);
    CHECK(fewest_items({read_file(join_path(folder, name)), kCpu, {.repeats = true}}) >= 64);
  }
}

TEST_CASE("only the part of a tensor that is read is computed") {
  const std::string restructured = generated("(layer_norm(x @ w + z) @ w)[-1]").stages.at("restructure");
  CHECK_THAT(restructured, ContainsSubstring("f32[1, 768] = contract"));
  CHECK_THAT(restructured, !ContainsSubstring("f32[512, 768] = contract"));
  CHECK_THAT(generated("argsort(x)[:, 1:6]").stages.at("restructure"), ContainsSubstring("sort 6 of 768"));
}

TEST_CASE("a large convolution with 3 x 3 filters multiplies less, however it is spelled") {
  const auto [expression, is_quick] = GENERATE(table<std::string, bool>({
      {"conv(image, filters, padding=1)", true},
      {"conv(pad(image, ((0, 0), (0, 0), (1, 1), (1, 1)), mode='reflect'), filters)", true},
      {"conv_transpose(image, filters)", true},
      {"conv(image, filters, stride=2)", false},
      {"conv(image[:, :3], filters[:, :3])", false},
  }));
  INFO(expression);
  const auto operations = [text = expression](bool optimise) {
    const plan::Plan plan = generated(text, kCpu, {.optimise = optimise}).plan;
    return std::ranges::max(plan.kernels, {}, &plan::Kernel::operations).operations;
  };
  CHECK((operations(true) < operations(false) / 3) == is_quick);
}

TEST_CASE("a state is updated in place where no element is read after it is written") {
  const auto [next, swaps, launches] = GENERATE(table<std::string, size_t, size_t>({
      {"s * 0.9 + 1", 0, 1},
      {"s + s[::-1]", 1, 1},
      {"s.T", 1, 1},
      {"dynamic_update(s, ones([1, 256]), 3)", 0, 1},
      {"twice(dynamic_update(s, ones([1, 256]), 3))", 0, 3},
  }));
  INFO(next);
  const Generated result(fmt::format(R"toml(
[state]
s = {{ init = "zeros([256, 256])", next = "{}" }}
[functions]
"twice(t)" = "dynamic_update(t, sum(t, axis=0, keepdims=True), 5)"
)toml",
                                     next),
                         kCpu);
  CHECK(result.step().swaps.size() == swaps);
  CHECK(result.step().launches.size() == launches);
}

}  // namespace
}  // namespace tjit
