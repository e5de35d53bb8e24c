#include "app/explanation.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "core/support/text.hpp"

namespace tjit::app {
namespace {

using Role = plan::Buffer::Role;

/// For each origin, what became of its last node, which is its value.
std::vector<NodeId> scheduled_values(const Graph& written, const Computation& scheduled) {
  std::vector<NodeId> values(written.origins().size(), -1);
  for (NodeId id = 0; id < written.size(); ++id) values[written[id].origin] = scheduled.heirs[id];
  return values;
}

class Namer {
 public:
  Namer(const Program& program, Explanation& explanation)
      : explanation_(explanation),
        graph_(explanation.provenance.scheduled.graph),
        values_(scheduled_values(program.graph, explanation.provenance.scheduled)) {
    for (const plan::Buffer& buffer : explanation.plan.buffers) {
      const char* const nameless = buffer.role == Role::Fault ? "an index check" : "a literal";
      explanation.buffer_names.push_back(buffer.name.empty() ? nameless : printable(buffer.name));
    }
  }

  Explanation::Value value_of(Holding holding, const plan::Procedure& procedure) {
    const plan::Buffer& buffer = explanation_.plan.buffers[holding.buffer];
    std::string& name = explanation_.buffer_names[holding.buffer];
    if (holding.node < 0) {
      const int source = procedure.launches[holding.writers[0]].arguments[0].buffer;
      if (buffer.role == Role::Derived) name = "packed " + explanation_.buffer_names[source];
      if (buffer.role == Role::Temporary) name = "working memory";
      return {std::move(holding), name, buffer.type};
    }
    const Node& node = graph_[holding.node];
    if (buffer.role == Role::Derived || buffer.role == Role::Temporary) name = name_of(holding.node);
    return {std::move(holding), name, node.type, node.origin};
  }

 private:
  std::string name_of(NodeId id) {
    const int origin = graph_[id].origin;
    const std::string whole = origin == 0 ? "the index checks" : label_of(graph_.origins(), origin);
    return origin != 0 && values_[origin] == id ? whole : "part " + std::to_string(++parts_[origin]) + " of " + whole;
  }

  Explanation& explanation_;
  const Graph& graph_;
  std::vector<NodeId> values_;
  std::map<int, int> parts_;  ///< How many of each origin's have been named.
};

std::vector<Explanation::Launch> launches_of(const plan::Plan& plan, const plan::Procedure& procedure,
                                             const std::vector<Explanation::Value>& values) {
  std::vector<Explanation::Launch> launches;
  for (int index = 0; index < std::ssize(procedure.launches); ++index) launches.push_back({{plan, procedure, index}});
  for (int value = 0; value < std::ssize(values); ++value) {
    for (const int writer : values[value].writers) launches[writer].stores.push_back(value);
    for (const int reader : values[value].readers) launches[reader].loads.push_back(value);
  }
  for (size_t index = 0; index < launches.size(); ++index) {
    Explanation::Launch& launch = launches[index];
    for (const plan::Argument& argument : procedure.launches[index].arguments) {
      const auto is_it = [&](int value) { return values[value].buffer == argument.buffer; };
      if (!argument.written && std::ranges::none_of(launch.loads, is_it)) launch.given.push_back(argument.buffer);
    }
  }
  return launches;
}

}  // namespace

Explanation::Explanation(const Program& program, const Target& target, const Dialect& dialect,
                         const GenerateOptions& options, const StageObserver& observe)
    : plan(generate(program, target, dialect, options, observe, &provenance)) {
  Namer namer(program, *this);
  for (std::vector<Holding>& holdings : std::exchange(provenance.holdings, {})) {
    const plan::Procedure& source = planned(procedures.size());
    Procedure procedure{procedures.empty() ? "the set-up" : "routine " + printable(source.name)};
    for (Holding& holding : holdings) procedure.values.push_back(namer.value_of(std::move(holding), source));
    procedure.launches = launches_of(plan, source, procedure.values);
    procedures.push_back(std::move(procedure));
  }
}

std::vector<std::string> Explanation::names_read(const Launch& launch, const Procedure& procedure) const {
  std::vector<std::string> names;
  for (const int buffer : launch.given) names.push_back(buffer_names[buffer]);
  for (const int value : launch.loads) names.push_back(procedure.values[value].name);
  return names;
}

}  // namespace tjit::app
