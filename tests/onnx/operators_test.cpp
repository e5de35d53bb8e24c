#include <set>

#include "core/onnx/operators.hpp"
#include "core/support/text.hpp"
#include "tests/catch.hpp"
#include "tests/onnx/models.hpp"

namespace tjit::onnx {
namespace {

/// "OPSET Operator(inputs, attributes) -> results"
struct Case {
  std::string line;
  int opset = 0;
  std::string op;
  std::vector<std::string> arguments;
  std::vector<std::string> results;
};

std::vector<Case> read_cases() {
  std::vector<Case> cases;
  for (const std::string& line : parts_of(read_file(TJIT_SOURCE_DIR "/tests/onnx/cases.txt"), '\n')) {
    if (line.starts_with('#')) continue;
    const size_t name = line.find(' ') + 1;
    const size_t bracket = line.find('(');
    const size_t arrow = line.find(") -> ");
    cases.push_back({line, std::stoi(line), line.substr(name, bracket - name),
                     split_arguments(line.substr(bracket + 1, arrow - bracket - 1)),
                     split_arguments(line.substr(arrow + 5))});
  }
  return cases;
}

/// Constants are folded where inputs are not, so they take other ways through a formula.
void check_case(const Bench& bench, const Case& one, bool as_constants) {
  Fields graph;
  std::vector<NamedTensor> inputs;
  std::string arguments;
  for (size_t i = 0; i < one.arguments.size(); ++i) {
    std::string argument = one.arguments[i];
    if (argument != "None" && argument.find('=') == std::string::npos) {
      const HostTensor tensor = tensor_of(argument);
      argument = fmt::format("x{}", i);
      graph += as_constants ? initializer(argument, tensor) : input(argument, to_string(tensor.type()));
      if (!as_constants) inputs.push_back({argument, tensor});
    }
    arguments += (i == 0 ? "" : ", ") + argument;
  }
  std::string outputs;
  for (size_t i = 0; i < one.results.size(); ++i) {
    outputs += fmt::format("{}y{}", i == 0 ? "" : ", ", i);
    graph += output(fmt::format("y{}", i));
  }
  graph += node(fmt::format("{} = {}({})", outputs, one.op, arguments));
  const Tensors results = bench.run(model(graph, one.opset), inputs, as_constants);
  for (size_t i = 0; i < one.results.size(); ++i)
    check_close(results.at(fmt::format("y{}", i)), tensor_of(one.results[i]));
}

std::set<std::string> supported_operators() {
  std::set<std::string> names{"Constant", "If", "Loop", "Scan"};
  for (const Operator& row : operators()) names.emplace(row.name());
  return names;
}

TEST_CASE("each operator gives the known result, from inputs and from constants") {
  const Bench bench;
  for (const Case& one : read_cases()) {
    INFO(one.line);
    check_case(bench, one, false);
    check_case(bench, one, true);
  }
}

TEST_CASE("each operator on tensors has a case") {
  std::set<std::string> untested = supported_operators();
  for (const Case& one : read_cases()) untested.erase(one.op);
  // These take subgraphs or sequences, or are random, and have tests of their own.
  std::erase_if(untested, [](const std::string& op) {
    return op == "If" || op == "Loop" || op == "Scan" || op.starts_with("Sequence") || op.starts_with("Random") ||
           op == "ConcatFromSequence" || op == "SplitToSequence";
  });
  CAPTURE(untested);
  CHECK(untested.empty());
}

TEST_CASE("the manual lists exactly the supported operators") {
  const std::string manual = read_file(TJIT_SOURCE_DIR "/docs/onnx.md");
  const size_t start = manual.find("## Operators");
  std::set<std::string> listed;
  for (const std::string& line : parts_of(manual.substr(start, manual.find("\n#", start) - start), '\n')) {
    const std::vector<std::string> parts = parts_of(line, '`');
    if (!line.starts_with('|') || parts.size() < 2) continue;
    for (const std::string& name : parts_of(parts[1], ' ')) listed.insert(name);
  }
  CHECK(listed == supported_operators());
}

}  // namespace
}  // namespace tjit::onnx
