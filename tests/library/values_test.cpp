#include <fmt/format.h>

#include <algorithm>

#include "core/library/builtin.hpp"
#include "core/support/file.hpp"
#include "core/support/text.hpp"
#include "core/tensor/inspect.hpp"
#include "tests/catch.hpp"
#include "tests/library/cases.hpp"

namespace tjit {
namespace {

// A line is "EXPRESSION => VALUE" or "EXPRESSION => error: PART OF THE MESSAGE". Where NumPy or PyTorch has the
// function, the value is the one that it gives.
constexpr std::array kFiles{"elementwise.txt", "reductions.txt", "shapes.txt",
                            "indexing.txt",    "products.txt",   "transforms.txt"};

HostTensor value_of(std::string_view expression) {
  return run_case(fmt::format("[outputs]\ny = \"array({})\"\n", expression))[0];
}

std::string error_of(std::string_view expression) {
  try {
    value_of(expression);
  } catch (const Error& error) {
    const std::string message = error.what();
    return error.status() == ExitStatus::BadInput ? message.substr(0, message.find('\n')) : "another kind of error";
  }
  return "no error";
}

TEST_CASE("expressions have the values, dtypes and errors that the cases list") {
  constexpr std::string_view kArrow = " => ";
  constexpr std::string_view kError = "error: ";
  for (const std::string& line : case_lines(GENERATE(from_range(kFiles)))) {
    INFO(line);
    const std::string expression = line.substr(0, line.find(kArrow));
    const std::string expected = line.substr(expression.size() + kArrow.size());
    if (expected.starts_with(kError)) {
      CHECK_THAT(error_of(expression), ContainsSubstring(expected.substr(kError.size())));
      continue;
    }
    const HostTensor actual = value_of(expression);
    const HostTensor wanted = value_of(expected);
    const DType dtype = wanted.type().dtype;
    CHECK(to_string(actual.type()) == to_string(wanted.type()));
    const Tolerance tolerance{dtype == DType::F32 ? 1e-6 : dtype == DType::F64 ? 1e-15 : 0, 0};
    CHECK(difference_between(actual, wanted, tolerance).value_or("none") == "none");
  }
}

TEST_CASE("every built-in function has a case") {
  std::string all;
  for (const char* file : kFiles) all += fmt::format(" {}", fmt::join(case_lines(file), " "));
  std::ranges::replace_if(
      all, [](char c) { return c == '[' || c == '.'; }, ' ');
  for (const library::Family& family : library::families()) {
    for (const library::Builtin& row : family.rows()) {
      INFO(row.name());
      CHECK((all.find(fmt::format(" {}(", row.name())) != std::string::npos ||
             all.find(fmt::format("({}(", row.name())) != std::string::npos));
    }
  }
}

TEST_CASE("no two built-in functions share a name") {
  std::vector<std::string> names = function_names();
  std::ranges::sort(names);
  CHECK(std::ranges::adjacent_find(names) == names.end());
}

std::string documented(const library::Family& family) {
  std::string table = "| function | gives |\n|---|---|\n";
  for (const library::Builtin& row : family.rows()) {
    std::string text = fmt::format("`{}`\t{}", row.signature, row.summary);
    if (!row.aliases.empty()) text += fmt::format(" (also `{}`)", row.aliases);
    table += "| ";
    for (const char c : text) table += c == '\t' ? " | " : c == '|' ? "\\|" : std::string(1, c);
    table += " |\n";
  }
  return fmt::format("### {}\n\n{}\n", family.title, table);
}

TEST_CASE("the manual lists exactly the built-in functions") {
  const std::string manual = read_file(TJIT_SOURCE_DIR "/docs/functions.md");
  for (const library::Family& family : library::families()) {
    INFO("docs/functions.md should have:\n" << documented(family));
    CHECK((manual.find(documented(family)) != std::string::npos));
  }
}

std::string without_spaces(std::string text) {
  std::erase_if(text, [](char c) { return c == ' ' || c == '\n'; });
  return text;
}

TEST_CASE("the code on the architecture page is in the file that it names") {
  const std::string page = read_file(TJIT_SOURCE_DIR "/docs/architecture.md");
  constexpr std::string_view kOpening = "`:\n\n```cpp\n";
  int blocks = 0;
  for (size_t at = page.find(kOpening); at != std::string::npos; at = page.find(kOpening, at + 1), ++blocks) {
    const size_t name = page.rfind('`', at - 1) + 1;
    const std::string source = without_spaces(read_file(TJIT_SOURCE_DIR "/" + page.substr(name, at - name)));
    const size_t code = at + kOpening.size();
    for (const std::string& line : parts_of(page.substr(code, page.find("```", code) - code), '\n')) {
      INFO(line);
      CHECK((source.find(without_spaces(line)) != std::string::npos));
    }
  }
  CHECK(blocks == 2);
}

}  // namespace
}  // namespace tjit
