#include <fmt/format.h>

#include <map>

#include "app/explain_files.hpp"

namespace tjit::app {
namespace {

/// No line ends in a user's text, which could otherwise join the next line to the comment.
std::string comment_on(const Explanation& explanation, size_t number, size_t index) {
  const Explanation::Procedure& procedure = explanation.procedures[number];
  std::string text = fmt::format("// In {}, launch {}:\n", procedure.title, index);
  for (const LaunchFacts::Node& node : procedure.launches[index].facts.nodes) text += "//   node " + node.label + '\n';
  int position = 0;
  for (const plan::Argument& argument : explanation.planned(number).launches[index].arguments) {
    text += fmt::format("//   argument {} {} {}, {}\n", position++, argument.written ? "takes" : "is",
                        explanation.buffer_names[argument.buffer],
                        to_string(explanation.plan.buffers[argument.buffer].type));
  }
  return text;
}

}  // namespace

std::string marked_source(const Explanation& explanation, const plan::Module& module) {
  std::map<std::string, std::string> by_kernel;
  for (size_t number = 0; number < explanation.procedures.size(); ++number) {
    const std::vector<Explanation::Launch>& launches = explanation.procedures[number].launches;
    for (size_t index = 0; index < launches.size(); ++index)
      by_kernel[launches[index].facts.kernel] += comment_on(explanation, number, index);
  }
  const std::string& source = module.source;
  std::map<size_t, std::string> by_position;
  for (auto& [kernel, comment] : by_kernel) {
    const size_t name = source.find(kernel + '(');
    if (name != std::string::npos) by_position[source.rfind('\n', name) + 1] = std::move(comment);
  }
  std::string text;
  size_t copied = 0;
  for (const auto& [position, comment] : by_position) {
    text += source.substr(copied, position - copied) + comment;
    copied = position;
  }
  return text + source.substr(copied);
}

}  // namespace tjit::app
