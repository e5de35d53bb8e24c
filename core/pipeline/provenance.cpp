#include "core/pipeline/provenance.hpp"

#include <algorithm>
#include <map>

#include "core/pipeline/assemble.hpp"
#include "core/support/format.hpp"

namespace tjit {
namespace {

using Role = plan::Buffer::Role;

/// One for each buffer that a launch writes, with its writers and readers.
std::map<int, Holding> find_traffic(const plan::Procedure& procedure) {
  std::map<int, Holding> holdings;
  for (int index = 0; index < std::ssize(procedure.launches); ++index) {
    for (const plan::Argument& argument : procedure.launches[index].arguments) {
      if (!argument.written && !holdings.contains(argument.buffer)) continue;
      Holding& holding = holdings.try_emplace(argument.buffer, Holding{argument.buffer}).first->second;
      std::vector<int>& users = argument.written ? holding.writers : holding.readers;
      if (users.empty() || users.back() != index) users.push_back(index);
    }
  }
  return holdings;
}

std::string_view reason_of_role(Role role) {
  switch (role) {
    case Role::Input:
    case Role::Weight: return "its init computes it once";
    case Role::State:
    case Role::Spare: return "it is a state";
    case Role::Derived: return "it depends only on weights, so it is computed once";
    case Role::Fault: return "it records an index that is out of range";
    case Role::Temporary: return "it is a kernel's working memory";
    default: return "it is a result";
  }
}

/// Why a value that has a stage of its own is not even kept within one kernel.
std::string reason_apart(const Holding& holding, const tile::Tensor& tensor) {
  if (holding.writers.size() > 1) return fmt::format("{} kernels fill it in turn", holding.writers.size());
  if (holding.readers.size() > 1) return fmt::format("{} other kernels read it", holding.readers.size());
  if (holding.readers.empty()) return "its kernel reads it back";
  return tensor.why_apart.empty() ? "another kernel reads it" : std::string(tensor.why_apart);
}

class Tracer {
 public:
  Tracer(const Graph& graph, const ScheduledAgenda& scheduled, const Assembly& assembly)
      : graph_(graph), scheduled_(scheduled), assembly_(assembly) {}

  std::vector<Holding> trace(const plan::Procedure& procedure, const ScheduledProcedure& source) const {
    std::map<int, Holding> by_buffer = find_traffic(procedure);
    for (auto& [buffer, holding] : by_buffer) holding.reason = reason_of_role(assembly_.plan.buffers[buffer].role);
    for (const Decision& decision : source.decisions) {
      const auto found = by_buffer.find(decision.tensor < 0 ? -1 : assembly_.of_tensor[decision.tensor]);
      if (found != by_buffer.end() && scheduled_.tensors[decision.tensor].buffer < 0) settle(found->second, decision);
    }
    for (const auto& [node, buffer] : source.results) {
      const auto found = by_buffer.find(assembly_.of_buffer[buffer]);
      if (found != by_buffer.end()) place(found->second, node, {graph_.type(node)});
    }
    std::vector<Holding> holdings;
    for (auto& [buffer, holding] : by_buffer) {
      if (holding.node < 0 && assembly_.plan.buffers[buffer].role == Role::Derived)
        holding.reason = "it is a weight, laid out once in the order in which a kernel reads it";
      holdings.push_back(std::move(holding));
    }
    std::ranges::stable_sort(holdings, {},
                             [](const Holding& each) { return std::pair(each.writers.back(), each.node); });
    return holdings;
  }

 private:
  /// Of nodes that are patched into one tensor, it ends up holding the last.
  void settle(Holding& holding, const Decision& decision) const {
    if (decision.node < holding.node) return;
    const tile::Tensor& tensor = scheduled_.tensors[decision.tensor];
    holding.reason = fmt::format("{}; {}", decision.reason, reason_apart(holding, tensor));
    place(holding, decision.node, tensor);
  }

  void place(Holding& holding, NodeId node, const tile::Tensor& tensor) const {
    const TensorType& type = graph_.type(node);
    if (tensor.type.dtype != type.dtype || (tensor.layout.empty() && tensor.type.shape != type.shape)) return;
    holding.node = node;
    holding.position = tile::address(tensor, tensor.layout.empty() ? axis_variables(type.shape) : tensor.layout);
  }

  const Graph& graph_;
  const ScheduledAgenda& scheduled_;
  const Assembly& assembly_;
};

}  // namespace

Provenance trace_provenance(Computation computation, const ScheduledAgenda& scheduled, const Assembly& assembly) {
  Provenance provenance{std::move(computation), assembly.of_buffer};
  const Tracer tracer(provenance.scheduled.graph, scheduled, assembly);
  plan::for_each_procedure(assembly.plan, [&](const plan::Procedure& procedure) {
    provenance.holdings.push_back(tracer.trace(procedure, scheduled.procedures[provenance.holdings.size()]));
  });
  return provenance;
}

}  // namespace tjit
