#include "core/pipeline/agenda.hpp"

#include <algorithm>
#include <map>

#include "core/graph/index_checks.hpp"
#include "core/support/joined.hpp"

namespace tjit {
namespace {

using Role = plan::Buffer::Role;

bool is_computed(const Variable& variable) { return !variable.load && variable.init; }

plan::Buffer buffer_of(const Program& program, int number) {
  const Variable& variable = program.variables[number];
  const Role role =
      std::array{Role::Input, Role::Weight, Role::State, Role::Replica}[static_cast<size_t>(variable.role)];
  return {variable.name, program.graph.type(variable.node), role, number, is_computed(variable)};
}

std::vector<NodeId> wanted_nodes(const Program& program) {
  std::vector<NodeId> nodes;
  for (const Variable& variable : program.variables) {
    if (variable.role == Variable::Role::State) nodes.push_back(variable.node);
  }
  for (const Routine& routine : program.routines) nodes = joined(std::move(nodes), routine.roots());
  return nodes;
}

/// For each node that is needed, through how many `init`s it comes, one within another. For the rest, -1.
std::vector<int> init_depths(const Program& program) {
  const Graph& graph = program.graph;
  std::vector<int> depths(graph.size(), -1);
  std::vector<NodeId> pending = wanted_nodes(program);
  while (!pending.empty()) {
    const NodeId id = pending.back();
    const auto* parameter = graph[id].as<op::Parameter>();
    const Variable* variable =
        parameter != nullptr && parameter->variable >= 0 ? &program.variables[parameter->variable] : nullptr;
    const bool has_init = variable != nullptr && is_computed(*variable);
    int depth = 0;
    for (const NodeId source : has_init ? std::vector{variable->init.value_or(0)} : graph[id].operands) {
      if (depths[source] < 0) pending.push_back(source);
      depth = std::max(depth, depths[source]);
    }
    if (pending.back() != id) continue;
    depths[id] = depth + (has_init ? 1 : 0);
    pending.pop_back();
  }
  return depths;
}

class AgendaMaker {
 public:
  explicit AgendaMaker(const Program& program) : program_(program), agenda_{{program.graph, {}}} {
    for (NodeId id = 0; id < program.graph.size(); ++id) {
      agenda_.computation.heirs.push_back(id);
      if (program.graph[id].is<op::Check>() && program.graph.type(id).size() > 0) checks_.push_back(id);
    }
    for (int number = 0; number < std::ssize(program.variables); ++number)
      agenda_.buffers.push_back(buffer_of(program, number));
  }

  Agenda make() && {
    const std::vector<int> depths = init_depths(program_);
    std::map<int, Agenda::Task> by_depth;
    for (int number = 0; number < std::ssize(program_.variables); ++number) {
      const Variable& variable = program_.variables[number];
      if (depths[variable.node] > 0)
        by_depth[depths[variable.node]].outputs.push_back(write(variable.init.value_or(0), number));
    }
    for (auto& [depth, task] : by_depth) agenda_.first_values.push_back(with_checks(std::move(task)));
    for (const Routine& routine : program_.routines) agenda_.routines.push_back(with_checks(task_of(routine)));
    return std::move(agenda_);
  }

 private:
  Agenda::Write write(NodeId node, int buffer) {
    agenda_.computation.results.push_back(node);
    return {static_cast<int>(agenda_.computation.results.size()) - 1, buffer};
  }

  int add_buffer(const std::string& name, const TensorType& type, Role role) {
    agenda_.buffers.push_back({name, type, role});
    return static_cast<int>(agenda_.buffers.size()) - 1;
  }

  Agenda::Task task_of(const Routine& routine) {
    Agenda::Task task{.name = routine.name, .has_until = routine.until.has_value()};
    const auto add_output = [&](const std::string& name, NodeId node) {
      task.outputs.push_back(write(node, add_buffer(name, program_.graph.type(node), Role::Output)));
    };
    for (const Routine::Output& output : routine.outputs) add_output(output.name, output.node);
    if (routine.until) add_output("until", *routine.until);
    for (const Routine::Update& update : routine.updates) task.updates.push_back(write(update.node, update.variable));
    return task;
  }

  /// Adds an update of a fault word for every check that the task's results depend on, needed in the end or not.
  Agenda::Task with_checks(Agenda::Task task) {
    Graph& graph = agenda_.computation.graph;
    const std::vector<bool> live = reachable(program_.graph, agenda_.results_of(task));
    for (const NodeId id : checks_) {
      if (!live[id]) continue;
      const TensorType word{DType::I64, {}};
      const int buffer = add_buffer("", word, Role::Fault);
      graph.set_origin(0);
      task.updates.push_back(write(next_fault(graph, id, graph.parameter(buffer, word)), buffer));
      const Node& check = program_.graph[id];
      task.checks.push_back({buffer, definition_of(graph.origins(), check.origin), check.as<op::Check>()->complaint});
    }
    return task;
  }

  const Program& program_;
  Agenda agenda_;
  std::vector<NodeId> checks_;
};

}  // namespace

std::vector<NodeId> Agenda::results_of(const Task& task) const {
  std::vector<NodeId> nodes;
  for (const auto* writes : {&task.outputs, &task.updates}) {
    for (const Write& write : *writes) nodes.push_back(computation.results[write.result]);
  }
  return nodes;
}

Agenda make_agenda(const Program& program) { return AgendaMaker(program).make(); }

}  // namespace tjit
