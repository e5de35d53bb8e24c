#include "core/reference/reference.hpp"

#include <algorithm>
#include <map>

#include "core/reference/primitives.hpp"
#include "core/support/error.hpp"

namespace tjit {
namespace {

struct Needed {
  int uses = 0;
  Replicated value;
};

/// The nodes that `roots` need, in order. A root has one use more than it has users.
std::map<NodeId, Needed> needed_by(const Graph& graph, std::span<const NodeId> roots) {
  std::map<NodeId, Needed> needed;
  std::vector<NodeId> pending(roots.begin(), roots.end());
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (needed[id].uses++ == 0) std::ranges::copy(value_operands(graph[id]), std::back_inserter(pending));
  }
  return needed;
}

std::vector<HostTensor> on_replica(std::span<const Replicated> values, int replica) {
  std::vector<HostTensor> own;
  for (const Replicated& value : values) own.push_back(value[replica]);
  return own;
}

Replicated evaluate_node(const Graph& graph, const Node& node, const std::vector<Replicated>& operands, int replicas) {
  if (node.is<op::Derivative>()) return operands[0];
  if (node.is<op::AllReduce>()) return Replicated(replicas, evaluate_primitive(graph, node, operands[0]));
  Replicated values;
  for (int replica = 0; replica < replicas; ++replica)
    values.push_back(evaluate_primitive(graph, node, on_replica(operands, replica)));
  return values;
}

/// Evaluates all replicas node by node, and frees each value after its last use.
std::vector<Replicated> evaluate_replicated(const Graph& graph, std::span<const NodeId> roots, int replicas,
                                            const std::function<Replicated(int variable)>& read,
                                            const NodeObserver& observe = {}) {
  std::map<NodeId, Needed> needed = needed_by(graph, roots);
  const auto take = [&](std::span<const NodeId> ids) {
    std::vector<Replicated> values;
    for (const NodeId id : ids) {
      Needed& entry = needed.at(id);
      values.push_back(--entry.uses == 0 ? std::move(entry.value) : entry.value);
    }
    return values;
  };
  for (auto& [id, entry] : needed) {
    const Node& node = graph[id];
    const auto* parameter = node.as<op::Parameter>();
    const std::vector<Replicated> operands = take(value_operands(node));
    entry.value = parameter != nullptr ? read(parameter->variable) : evaluate_node(graph, node, operands, replicas);
    if (observe) observe(id, operands, entry.value);
  }
  return take(roots);
}

Replicated replica_numbers(int replicas) {
  Replicated numbers;
  for (int replica = 0; replica < replicas; ++replica) {
    numbers.emplace_back(TensorType{DType::I64, {}}).set(0, Scalar::from_int(DType::I64, replica));
  }
  return numbers;
}

}  // namespace

std::vector<HostTensor> evaluate_nodes(const Graph& graph, std::span<const NodeId> roots, const VariableReader& read) {
  return on_replica(evaluate_replicated(graph, roots, 1, [&](int variable) { return Replicated{read(variable)}; }), 0);
}

Interpreter::Interpreter(const Program& program, int replicas, NodeObserver observe)
    : program_(program),
      replicas_(replicas),
      observe_(std::move(observe)),
      first_(program.variables.size()),
      present_(program.variables.size()) {}

Interpreter::Step Interpreter::step(const Routine& routine) {
  const std::vector<Replicated> values = evaluate_replicated(
      program_.graph, routine.roots(), replicas_, [&](int variable) { return present_value(variable); }, observe_);

  size_t next = routine.outputs.size();
  for (const Routine::Update& update : routine.updates) present_[update.variable] = values[next++];
  return {on_replica(std::span(values).first(routine.outputs.size()), 0),
          routine.until && values.back()[0].at(0).bits != 0};
}

std::vector<HostTensor> Interpreter::run(const Routine& routine, int64_t steps) {
  Step last;
  for (int64_t taken = 0; taken < steps && !last.ends_routine; ++taken) last = step(routine);
  return last.outputs;
}

HostTensor Interpreter::value_of(int variable) { return present_value(variable)[0]; }

void Interpreter::assign(int variable, const HostTensor& value) { present_[variable].assign(replicas_, value); }

const Replicated& Interpreter::present_value(int variable) {
  return present_[variable].empty() ? first_value(variable) : present_[variable];
}

const Replicated& Interpreter::first_value(int variable) {
  // An `init` may use other variables, whose own come first.
  std::vector<int> pending{variable};
  while (!pending.empty()) {
    const Variable& source = program_.variables[pending.back()];
    Replicated& value = first_[pending.back()];
    if (!value.empty()) {
      pending.pop_back();
    } else if (source.role == Variable::Role::Replica) {
      value = replica_numbers(replicas_);
    } else if (source.load) {
      value.assign(replicas_, source.load());
    } else {
      ensure(source.init.has_value(), "a variable that is needed has no source");
      const std::span root(&*source.init, 1);
      const size_t waiting = pending.size();
      for (const auto& [id, entry] : needed_by(program_.graph, root)) {
        const auto* parameter = program_.graph[id].as<op::Parameter>();
        if (parameter != nullptr && first_[parameter->variable].empty()) pending.push_back(parameter->variable);
      }
      if (pending.size() > waiting) continue;
      value = evaluate_replicated(
          program_.graph, root, replicas_, [&](int used) { return first_[used]; }, observe_)[0];
    }
  }
  return first_[variable];
}

}  // namespace tjit
