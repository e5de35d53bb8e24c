#include "core/frontend/builder.hpp"

#include <set>

#include "core/reference/reference.hpp"
#include "core/support/error.hpp"

namespace tjit {

Tensor Builder::add(Variable variable, TensorType type, Facts facts) {
  variable.node = graph().parameter(static_cast<int>(program_.variables.size()), std::move(type));
  program_.variables.push_back(std::move(variable));
  facts_.push_back(std::move(facts));
  return {graph(), program_.variables.back().node};
}

NodeId Builder::literal(HostTensor data) {
  return add({.role = Variable::Role::Weight, .load = [data] { return data; }}, data.type()).id();
}

/// Those that the node depends on, directly or through an `init`, each after those that its own `init` needs.
std::vector<int> Builder::variables_behind(NodeId node) const {
  std::vector<int> variables;
  for (std::set<NodeId> pending{node}; !pending.empty();) {
    const Node& latest = program_.graph[pending.extract(std::prev(pending.end())).value()];
    pending.insert(latest.operands.begin(), latest.operands.end());
    if (const auto* parameter = latest.as<op::Parameter>()) {
      variables.push_back(parameter->variable);
      if (const std::optional<NodeId> init = program_.variables.at(parameter->variable).init) pending.insert(*init);
    }
  }
  return {variables.rbegin(), variables.rend()};
}

HostTensor Builder::read(NodeId node) {
  const auto evaluate = [&](NodeId root) {
    return evaluate_nodes(graph(), std::span(&root, 1),
                          [&](int variable) { return known_.at(program_.variables[variable].node); })[0];
  };
  if (known_.contains(node)) return known_.at(node);
  for (const int index : variables_behind(node)) {
    const Variable& variable = program_.variables[index];
    const Facts& facts = facts_[index];
    if (!facts.varies.empty()) {
      fail(
          "a shape, an axis or the like must be known at compile time, but this depends on {}; dynamic_slice takes a "
          "position that changes",
          facts.varies);
    }
    if (facts.missing) std::rethrow_exception(facts.missing);
    if (!known_.contains(variable.node))
      known_[variable.node] = variable.init ? evaluate(*variable.init) : variable.load();
  }
  return known_[node] = evaluate(node);
}

void Builder::require_sources(const std::vector<int>& wanted) {
  // For each node, a variable without a source that it needs.
  constexpr int kNone = -1;
  std::vector<int> lacks(graph().size(), kNone);
  for (NodeId id = 0; id < graph().size(); ++id) {
    for (const NodeId operand : graph()[id].operands) {
      if (lacks[id] == kNone) lacks[id] = lacks[operand];
    }
    const auto* parameter = graph()[id].as<op::Parameter>();
    if (parameter == nullptr) continue;
    Variable& variable = program_.variables[parameter->variable];
    lacks[id] = facts_[parameter->variable].missing ? parameter->variable
                : variable.init                     ? lacks[*variable.init]
                                                    : kNone;
    if (lacks[id] != kNone) variable = {variable.name, Variable::Role::Input, id};
  }

  const auto require = [&](NodeId node) {
    if (lacks[node] != kNone) std::rethrow_exception(facts_[lacks[node]].missing);
  };
  for (const Routine& routine : program_.routines) {
    for (const NodeId root : routine.roots()) require(root);
    for (const Routine::Update& update : routine.updates) require(program_.variables[update.variable].node);
  }
  for (const int variable : wanted) require(program_.variables[variable].node);
}

}  // namespace tjit
