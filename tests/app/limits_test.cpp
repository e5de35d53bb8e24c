// The limits in docs/limits.md: each is accepted when it is reached, and refused just past it.

#include <functional>

#include "tests/app/user.hpp"
#include "tests/onnx/models.hpp"

namespace tjit {
namespace {

struct Limit {
  int64_t most;
  const char* says;
  std::function<std::string(int64_t n)> content;  ///< Of a file that has n of what is limited.
};

void check(const std::string& command, const std::string& file, const std::vector<Limit>& limits) {
  const User user;
  for (const auto& [most, says, content] : limits) {
    CAPTURE(most, says);
    user.write(file, content(most));
    user.succeeds(command + ' ' + file);
    user.write(file, content(most + 1));
    CHECK_THAT(user.fails(2, command + ' ' + file), ContainsSubstring(says));
  }
}

std::string times(int64_t count, std::string_view text) {
  std::string whole;
  for (int64_t i = 0; i < count; ++i) whole += text;
  return whole;
}

std::string graph(const std::string& expression, const std::string& functions = "") {
  return fmt::format(
      "[inputs]\nx = 'f32[2]'\n[functions]\n'keep(a, i)' = 'a'\n'wrap(a, i)' = '[a]'\n{}\n[outputs]\ny = \"{}\"\n",
      functions, expression);
}

/// A graph whose one expression has the number in the place of `{}`.
auto with_number(const char* expression) {
  return [=](int64_t n) { return graph(fmt::format(fmt::runtime(expression), n)); };
}

/// Calls that are `depth` deep, each inside so many brackets of a function that does nothing.
std::string nested_calls(int64_t depth, int64_t brackets, const std::string& innermost = "a") {
  std::string functions = fmt::format("'f1(a)' = '{}'\n", innermost);
  for (int64_t i = 1; i < depth; ++i)
    functions += fmt::format("'f{}(a)' = '{}f{}(a){}'\n", i + 1, times(brackets, "abs("), i, times(brackets, ")"));
  return graph(fmt::format("f{}(x)", depth), functions);
}

/// Applies `once` to `start` n times. It takes 2n calls, less the number of ones in n's binary form.
std::string repeated(int64_t n, const std::string& once, std::string start) {
  std::string functions = fmt::format("'f0(a)' = '{}'\n", once);
  for (int bit = 0; n >> bit != 0; ++bit) {
    functions += fmt::format("'f{0}(a)' = 'f{1}(f{1}(a))'\n", bit + 1, bit);
    if ((n >> bit & 1) != 0) start = fmt::format("f{}({})", bit, start);
  }
  return graph(start, functions);
}

TEST_CASE("the limits on nesting") {
  const char* const deep = "nesting is deeper than 200";
  check("tjit check", "g.toml",
        {
            {200, deep, [](int64_t n) { return graph(times(n, "(") + "x" + times(n, ")")); }},
            {200, deep, [](int64_t n) { return graph(times(n, "-") + "x"); }},
            {200, deep, [](int64_t n) { return graph(times(n, "x ** ") + "x"); }},
            {200, deep, [](int64_t n) { return graph(times(n, "x if False else ") + "x"); }},
            {200, "calls nest deeper than 200", [](int64_t n) { return nested_calls(n, 0); }},
            {200, "lists are nested deeper than 200", with_number("len(fold(wrap, 0, range({})))")},
            {2000, "operands and calls nest deeper than 2000",
             [](int64_t n) { return nested_calls(20, 99, times(n - 1902, "abs(") + "a" + times(n - 1902, ")")); }},
        });
}

TEST_CASE("the limits on tensors and on the arguments of functions", "[unsanitized]") {
  check("tjit check", "g.toml",
        {
            {64, "64 axes at most", with_number("zeros([1] * {})")},
            {64, "at most 64 axes", [](int64_t n) { return "inputs.x = 'f32[1" + times(n - 1, ", 1") + "]'"; }},
            {INT64_MAX / 4, "2^63 bytes", with_number("zeros([{}])")},
            {126, "too large for a plain integer", with_number("2 ** {} > 0")},
            {INT32_MAX, "too long to sort", with_number("sort(zeros([{}]))")},
            {INT32_MAX, "less than 2^31", with_number("max_pool(x[None, None], 1, stride={})")},
            {10'000, "at most 10000", with_number("diff(x, {})")},
            {2000, "2000 characters at most", [](int64_t n) { return graph("dict(" + times(n, "k") + "=x)"); }},
            {500, "500 operands at most",
             [](int64_t n) { return graph(fmt::format("einsum('i{}', *[x] * {})", times(n - 1, ",i"), n)); }},
        });
}

TEST_CASE("the limits on the size of a graph", "[unsanitized]") {
  const auto folds = [](int64_t n) {
    return graph(times(10, "fold(keep, 0, range(99_999)) + ") + fmt::format("fold(keep, 0, range({}))", n - 999'990));
  };
  const auto group = [](int64_t n) {
    std::string members;
    for (int i = 0; i < 500; ++i) members += fmt::format("k{}=a, ", i);
    return graph(fmt::format("len(dict(all=many(many(0)){}))", n > 250'000 ? ", more=0" : ""),
                 fmt::format("'many(a)' = 'dict({})'", members));
  };
  check("tjit check", "g.toml",
        {
            {100'000, "100000 items at most", with_number("fold(keep, x, range({}))")},
            {1'000'000, "1000000 iterations in all", folds},
            {1'000'000, "1000000 parts at most", with_number("len(array_split(x, {}))")},
            {1'000'000, "more than 1000000 items", with_number("len(list(range({})))")},
            {1 << 22, "4194304 items at most", with_number("len([0] * {})")},
            {1 << 20, "too large to be read", with_number("len(repeat(zeros([{0}]), zeros([{0}], i64)))")},
            {250'000, "250000 tensors at most", group},
            {1'000'004, "more than 2000000 calls", [](int64_t n) { return repeated(n, "a", "0"); }},
            {40'000, "more than 4000000 operations",
             [](int64_t n) { return repeated(n, "a" + times(100, ".sin()"), "x"); }},
            {64 << 20, "larger than the limit", [](int64_t n) { return graph("x").append(n, '#').substr(0, n); }},
        });
}

/// A header of n bytes after its length, and one byte of data.
std::string with_header(std::string header, int64_t n, size_t length_bytes) {
  header.resize(n, ' ');
  return std::string(reinterpret_cast<const char*>(&n), length_bytes) + header + '\7';
}

TEST_CASE("the limits on files of tensors", "[unsanitized]") {
  const auto npy = [](int64_t n, int64_t rank) {
    const std::string header = "{'descr': '|u1', 'fortran_order': False, 'shape': (" + times(rank, "1, ") + ")}";
    return std::string("\x93NUMPY\2\0", 8) + with_header(header, n, 4);
  };
  const std::string entry = R"({"x": {"dtype": "U8", "shape": [], "data_offsets": [0, 1]}})";
  check("tjit show", "x",
        {
            {1 << 20, "the limit is 1048576", [&](int64_t n) { return npy(n, 1); }},
            {64, "the limit is 64", [&](int64_t n) { return npy(500, n); }},
            {100'000'000, "the limit is 100000000", [&](int64_t n) { return with_header(entry, n, 8); }},
        });
}

TEST_CASE("the limits on ONNX models", "[unsanitized]") {
  using namespace onnx;
  const auto branches = [](int64_t n) {
    Fields body = node("y = Neg(x)") + output("y");
    for (int64_t i = 0; i < n; ++i)
      body = node("y = If(c)", subgraph("then_branch", body) + subgraph("else_branch", output("x"))) + output("y");
    return model(input("x", "f32[2]") + initializer("c", "array(True)") + body);
  };
  const auto nodes = [](int64_t n) {
    std::string chain;
    const auto unnamed = bytes_field(4, "Identity");
    for (int64_t i = 0; i < n; ++i)
      chain += bytes_field(1, bytes_field(1, std::to_string(i)) + bytes_field(2, std::to_string(i + 1)) + unnamed);
    return model(input("0", "f32[2]") + chain + output(std::to_string(n)));
  };
  const auto functions = [](int64_t n) {
    Fields all = model(input("x", "f32[2]") + node("y = local.F1(x)") + output("y"));
    for (int64_t i = 1; i <= n; ++i) {
      const std::string body = i < n ? fmt::format("b = local.F{}(a)", i + 1) : "b = Neg(a)";
      all += bytes_field(25, bytes_field(1, fmt::format("F{}", i)) + bytes_field(10, "local") + bytes_field(4, "a") +
                                 bytes_field(5, "b") + opset(18, 9) + node(body, "", 7));
    }
    return all;
  };
  const auto loop = [](int64_t n) {
    const Fields body = input("i", "i64[]") + input("go", "bool[]") + input("a", "f32[2]") + node("b = Neg(a)") +
                        output("go") + output("b");
    return model(input("x", "f32[2]") + initializer("count", fmt::format("i64({})", n)) +
                 node("y = Loop(count, None, x)", subgraph("body", body)) + output("y"));
  };
  check("tjit check", "m.onnx",
        {
            {32, "subgraphs nest deeper than 32", branches},
            {64, "functions and subgraphs nest deeper than 64", functions},
            {1'000'000, "more than 1000000 nodes", nodes},
            {100'000, "100000 items at most", loop},
        });
}

TEST_CASE_METHOD(Doubling, "the limits on the command line") {
  for (const auto& [flag, most] : {std::pair("--threads", 1024), {"--streams", 64}, {"--replicas", 256}}) {
    succeeds(fmt::format("tjit run g.toml --backend sync {} {}", flag, most));
    CHECK_THAT(fails(2, fmt::format("tjit run g.toml {} {}", flag, most + 1)), ContainsSubstring(flag));
  }
  CHECK_THAT(fails(2, "tjit bench g.toml --sweep k=$(seq -s, 1000) --sweep rows=$(seq -s, 101)"),
             ContainsSubstring("100000 points at most"));
}

}  // namespace
}  // namespace tjit
