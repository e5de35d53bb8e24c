#include "core/frontend/analysis.hpp"

#include <fmt/format.h>

#include "core/frontend/routines.hpp"
#include "core/support/text.hpp"

namespace tjit {
namespace {

std::string describe_parameters(const SourceFile& source, const Definition& function) {
  std::vector<std::string> parameters;
  for (const Binding& parameter : function.parameters) {
    const Span span = parameter.value ? parameter.value->span : Span{};
    parameters.push_back(parameter.name + (parameter.value ? "=" : "") +
                         source.text().substr(span.begin, span.end - span.begin));
  }
  return fmt::format("({})", fmt::join(parameters, ", "));
}

std::vector<NameInfo> describe_names(const Names& names, Evaluator& evaluator) {
  std::vector<NameInfo> lines;
  for (int index = 0; index < names.size(); ++index) {
    const Definition& definition = names[index];
    const std::string kind(name_of(definition.kind));
    const Value value = evaluator.value_of(index);
    if (const auto* group = value.as<Group>()) {
      for (const std::string& key : group->keys()) {
        const Value leaf = evaluator.at(definition.span, [&] { return group->at(key); });
        lines.push_back({fmt::format("{}.{}", definition.name, key), kind, to_string(leaf)});
      }
    } else {
      const bool is_function = definition.kind == Definition::Kind::Function;
      lines.push_back(
          {definition.name, kind, is_function ? describe_parameters(names.source(), definition) : to_string(value)});
    }
  }
  return lines;
}

}  // namespace

LoadedGraph build(const Analysis& analysis, std::optional<Slicing> slicing) {
  const auto& [options, names, sources, dimensions] = analysis;
  LoadedGraph graph{.text = names.source().text()};
  Builder builder(graph.program, options.replicas);
  Declarations declarations(names, sources, dimensions, builder, options.random, slicing);
  if (options.check_only) graph.names = describe_names(names, declarations.evaluator());
  add_routines(names, declarations, builder, options, graph);
  if (options.check_only && !names.document().routines.empty()) {
    for (const Routine& routine : graph.program.routines) {
      graph.names.push_back(
          {routine.name, "routine", (routine.until ? "up to " : "") + counted(routine.steps, "step", "steps")});
    }
  }
  if (slicing) graph.chunking = std::make_shared<Chunking>(Chunking{.inputs = declarations.sliced_inputs()});
  return graph;
}

}  // namespace tjit
