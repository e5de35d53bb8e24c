#include "app/finite_check.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/support/format.hpp"
#include "core/support/text.hpp"
#include "core/tensor/inspect.hpp"

namespace tjit::app {
namespace {

std::optional<NonFinite> find_infinity(const HostTensor& tensor) {
  return find_non_finite(tensor, [&](int64_t i) { return std::isinf(tensor.at(i).as_double()); });
}

/// The first replica on which `find` finds something, and what it found.
std::optional<std::pair<size_t, NonFinite>> on_any_replica(const Replicated& values,
                                                           std::optional<NonFinite> (*find)(const HostTensor&)) {
  for (size_t replica = 0; replica < values.size(); ++replica) {
    if (const std::optional<NonFinite> found = find(values[replica])) return std::pair(replica, *found);
  }
  return std::nullopt;
}

}  // namespace

std::string NonFinite::describe(const HostTensor& tensor) const {
  const Scalar value = tensor.at(first);
  return fmt::format("{} of {} elements, first {} at {}", count, tensor.type().size(),
                     std::isnan(value.as_double()) ? "NaN" : to_string(value),
                     to_string(index_of(first, tensor.type().shape)));
}

std::optional<NonFinite> find_non_finite(const HostTensor& tensor, const std::function<bool(int64_t)>& counts) {
  NonFinite found;
  for (int64_t i = is_float(tensor.type().dtype) ? tensor.type().size() : 0; i-- > 0;) {
    if (!std::isfinite(tensor.at(i).as_double()) && (!counts || counts(i))) found = {found.count + 1, i};
  }
  return found.count > 0 ? std::optional(found) : std::nullopt;
}

std::optional<NonFinite> find_nan(const HostTensor& tensor) {
  return find_non_finite(tensor, [&](int64_t i) { return std::isnan(tensor.at(i).as_double()); });
}

FiniteCheck::FiniteCheck(const Program& program) : program_(program), facts_(program.graph.size()) {
  const Graph& graph = program.graph;
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const NodeId operand : value_operands(graph[id])) {
      if (!lies_within(graph.origins(), graph[id].origin, graph[operand].origin)) facts_[operand].is_a_value = true;
    }
  }
  for (const Variable& variable : program.variables) {
    if (variable.init) facts_[*variable.init].is_a_value = true;
  }
  for (const Routine& routine : program.routines) {
    for (const Routine::Output& output : routine.outputs) facts_[output.node].is_a_value = true;
    for (const Routine::Update& update : routine.updates) facts_[update.node].is_a_value = true;
  }
}

void FiniteCheck::observe_variable(NodeId id, const HostTensor& value) {
  const Variable& variable = program_.variables[program_.graph[id].as<op::Parameter>()->variable];
  if (given || !variable.load || variable.name.empty()) return;
  // A model's weights may hold the infinity that it masks with.
  if (const auto found = variable.role == Variable::Role::Weight ? find_nan(value) : find_non_finite(value)) {
    given = fmt::format("{}:{} is not finite as it is given: {}", printable(variable.name),
                        program_.graph.origins()[program_.graph[id].origin].line, found->describe(value));
  }
}

std::string FiniteCheck::describe_cause(const Node& node, std::span<const Replicated> operands,
                                        const Replicated& values, bool is_nan) const {
  const auto [replica, found] = on_any_replica(values, is_nan ? find_nan : find_infinity).value();
  std::string operation = node.is<op::Contract>() ? "a sum of products" : "a reduction";
  if (const auto* map = node.as<op::Map>()) {
    std::vector<std::string> arguments;
    for (const Replicated& operand : operands) arguments.push_back(to_string(operand[replica].at(found.first)));
    operation = fmt::format("{} of {}", info(map->op).name, listing(arguments));
  }
  return fmt::format("{} is the first node to produce {}, {}{}: {}, from {}",
                     label_of(program_.graph.origins(), node.origin), is_nan ? "a NaN" : "an infinity", moment_,
                     replica == 0 ? "" : fmt::format(" on replica {}", replica), found.describe(values[replica]),
                     operation);
}

void FiniteCheck::observe(NodeId id, std::span<const Replicated> operands, const Replicated& values) {
  if (produced) return;
  const Node& node = program_.graph[id];
  Facts& own = facts_[id];
  const auto found = on_any_replica(values, [](const HostTensor& value) { return find_non_finite(value); });
  own.has_nan = found && on_any_replica(values, find_nan);
  own.has_infinity = found && on_any_replica(values, find_infinity);
  own.cause = nullptr;
  if (node.is<op::Parameter>() && !std::exchange(own.was_seen, true)) observe_variable(id, values[0]);
  if (!found) return;

  Facts inherited;
  for (const NodeId operand : value_operands(node)) {
    inherited.has_nan |= facts_[operand].has_nan;
    inherited.has_infinity |= facts_[operand].has_infinity;
    if (!own.cause) own.cause = facts_[operand].cause;
  }
  const bool makes_nan = own.has_nan && !inherited.has_nan;
  if (!own.cause && !operands.empty() && (makes_nan || (own.has_infinity && !inherited.has_infinity)))
    own.cause = std::make_shared<std::string>(describe_cause(node, operands, values, makes_nan));
  if (!own.is_a_value) return;
  if (own.cause) produced = *own.cause;
  if (!held) {
    held = fmt::format("{} is the first node to hold a NaN or an infinity, {}: {}",
                       label_of(program_.graph.origins(), node.origin), moment_,
                       found->second.describe(values[found->first]));
  }
}

}  // namespace tjit::app
