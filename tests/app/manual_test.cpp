// Runs the graphs and the commands that README.md and docs/ show. docs/testing.md says how a page marks them.

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "core/support/text.hpp"
#include "tests/app/user.hpp"
#include "tests/onnx/models.hpp"

namespace tjit {
namespace {

/// What stands between two fences.
struct Block {
  std::string language;
  std::string label;
  std::string text;
};

std::vector<Block> blocks_in(const std::string& page) {
  constexpr std::string_view kFence = "\n```";
  std::vector<Block> blocks;
  for (size_t at = page.find(kFence); at != std::string::npos;) {
    const size_t start = page.find('\n', at + 1);
    const size_t end = page.find(kFence, start);
    std::vector<std::string> words = parts_of(page.substr(at + kFence.size(), start - at - kFence.size()), ' ');
    words.resize(2);
    blocks.push_back({words[0], words[1], page.substr(start + 1, end - start)});
    at = page.find(kFence, end + 1);
  }
  return blocks;
}

struct Example {
  std::string command;
  std::vector<std::string> shown;
};

std::vector<Example> examples_in(const Block& block) {
  std::vector<Example> examples;
  bool goes_on = false;
  for (const std::string& line : parts_of(block.text, '\n')) {
    if (std::exchange(goes_on, line.ends_with('\\'))) {
      examples.back().command += '\n' + line;
    } else if (block.language == "sh" || line.starts_with("$ ")) {
      examples.push_back({line.substr(block.language == "sh" ? 0 : 2)});
    } else {
      examples.back().shown.push_back(line);
    }
  }
  return examples;
}

bool mentions(const std::string& text, std::initializer_list<const char*> words) {
  return std::ranges::any_of(words, [&](const char* word) { return text.find(word) != std::string::npos; });
}

/// Without what depends on the machine: any word that holds a digit, a path or a unit.
std::string outline_of(const std::string& line) {
  std::vector<std::string> words = parts_of(line, ' ');
  std::erase_if(words, [](const std::string& word) {
    return word.find_first_of("0123456789/") != std::string::npos || word.ends_with("B") || word == "(neon)";
  });
  return fmt::to_string(fmt::join(words, " "));
}

/// Someone who follows a page from its top, in a checkout, and has the files that the page takes for granted.
class Learner : public User {
 public:
  Learner() {
    succeeds("cp -r " TJIT_SOURCE_DIR "/{graphs,examples} .");
    write("score.toml", "[inputs]\nx = 'f32[rows, 4]'\n[outputs]\nscore = 'sum(x, axis=1)'\n");
    save_counting("huge", {20'000, 4});
    save("ids", {DType::I64, {1, 3}}, {1, 0, 1});
    save("mask", {DType::I64, {1, 3}}, {1, 1, 0});
    write("faulty-cc", R"(for word; do case $word in *.c) sed -i s/0.625f/0.626f/ "$word";; esac; done; cc "$@")");
    using namespace onnx;
    for (const char* name : {"model.onnx", "minilm.onnx"}) {
      write(name, model(input("input_ids", "i64[batch_size, sequence_length]") +
                        input("attention_mask", "i64[batch_size, sequence_length]") +
                        initializer("table", "wave((2, 8))") + node("y = Gather(table, input_ids)") + output("y")));
    }
  }

  void follow(const Block& block) const {
    if (block.language == "toml" && block.label != "excerpt") {
      const std::string name = block.label.empty() ? "unnamed.toml" : block.label;
      write(name, block.text);
      succeeds("tjit run --backend omp --random " + name);
    }
    if (block.language != "sh" && block.language != "console") return;
    const bool needs_gpu = mentions(block.text, {"cuda"});
    for (const Example& example : examples_in(block)) {
      require_scripts(example.command);
      if (can_run(example.command, needs_gpu)) run(example, needs_gpu);
    }
  }

 private:
  static void require_scripts(const std::string& command) {
    for (const std::string& word : parts_of(command, ' ')) {
      CAPTURE(word);
      if (word.starts_with("scripts/") || word.starts_with("examples/") || word.starts_with(".ci/"))
        CHECK(path_exists(join_path(TJIT_SOURCE_DIR, word)));
    }
  }

  /// The others build, install, or need a published model's weights.
  static bool can_run(const std::string& command, bool needs_gpu) {
#ifndef TJIT_HAS_MPI
    if (command.starts_with("mpirun")) return false;
#endif
    if (needs_gpu && backends().back() != "cuda") return false;
    return mentions(' ' + command.substr(0, command.find('#')), {" tjit ", "/tjit run", "/tjit verify", "_gate.sh"}) &&
           !mentions(command, {"model.safetensors"});
  }

  void run(Example example, bool needs_gpu) const {
    auto& [command, shown] = example;
    // The suite has its own tjit, and its own stand-in.
    for (const std::string_view way : {"scripts/", "tests/standin/run build/"}) {
      if (command.starts_with(way)) command.erase(0, way.size());
    }
    const Reply reply =
        shell(fmt::format("export TJIT=tjit OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 "
                          "OMPI_MCA_rmaps_base_oversubscribe=1 "
                          "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader {}\nexec 2>&1\n{}",
                          needs_gpu ? "" : "LD_LIBRARY_PATH= CUDA_VISIBLE_DEVICES=", command));
    CAPTURE(command, reply.out);
    const bool finds_fault = mentions(fmt::to_string(fmt::join(shown, "\n")), {" differs", "first node to produce"});
    REQUIRE(reply.status == (finds_fault ? 1 : 0));
    // Even the words of these depend on timings.
    if (mentions(command, {"--profile", "--measure", "regression_gate", "csv"})) return;

    const bool is_exact = !mentions(command, {"bench", "explain", "verify", "compile", "cache"});
    const auto same = [&](const std::string& a, const std::string& b) {
      return is_exact ? a == b : outline_of(a) == outline_of(b);
    };
    const std::vector<std::string> printed = parts_of(reply.out, '\n');
    auto next = printed.begin();
    for (const std::string& line : shown) {
      if (line.ends_with("...")) continue;
      CAPTURE(line);
      next = std::find_if(next, printed.end(), [&](const std::string& each) { return same(each, line); });
      REQUIRE(next++ != printed.end());
    }
  }
};

std::vector<std::string> pages() {
  std::vector<std::string> names{"README.md"};
  for (const std::string& name : list_folder(TJIT_SOURCE_DIR "/docs")) {
    if (name.ends_with(".md")) names.push_back("docs/" + name);
  }
  return names;
}

TEST_CASE_METHOD(Learner, "the graphs and commands of the manual do as it says", "[unsanitized]") {
  const std::string page = GENERATE(from_range(pages()));
  CAPTURE(page);
  const std::string text = read_file(join_path(TJIT_SOURCE_DIR, page));
  for (const Block& block : blocks_in(text)) follow(block);
}

/// As GitHub makes it.
std::string anchor_of(std::string_view heading) {
  std::string anchor = lower_case(trim(heading.substr(heading.find(' '))));
  std::ranges::replace(anchor, ' ', '-');
  std::erase_if(anchor,
                [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-' && letter != '_'; });
  return '#' + anchor;
}

TEST_CASE("the manual's links lead somewhere") {
  for (const std::string& page : pages()) {
    const std::string path = join_path(TJIT_SOURCE_DIR, page);
    const std::string text = read_file(path);
    for (size_t at = text.find("]("); at != std::string::npos; at = text.find("](", at + 1)) {
      const std::string link = text.substr(at + 2, text.find(')', at) - at - 2);
      const bool is_lambda = mentions(text.substr(at - 1, 1), {"[", "&", "="});
      if (is_lambda || link.starts_with("http")) continue;
      CAPTURE(page, link);
      const size_t hash = link.find('#');
      const std::string target = hash == 0 ? path : join_path(folder_of(path), link.substr(0, hash));
      REQUIRE(path_exists(target));
      if (hash == std::string::npos) continue;
      CHECK(std::ranges::any_of(parts_of(read_file(target), '\n'), [&](const std::string& line) {
        return line.starts_with("##") && anchor_of(line) == link.substr(hash);
      }));
    }
  }
}

}  // namespace
}  // namespace tjit
