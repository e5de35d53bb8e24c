#include "core/pipeline/credit.hpp"

#include <algorithm>
#include <climits>

namespace tjit {
namespace {

constexpr int kNoLaunch = INT_MAX;

/// A multiply-add counts as two, a math function as one, and a cast or a choice as none.
double arithmetic_of(const Graph& graph, const Node& node) {
  const auto size = [](const Shape& shape) {
    double product = 1;
    for (const int64_t extent : shape) product *= static_cast<double>(extent);
    return product;
  };
  if (has_estimate(node)) return 0;
  if (is_labelled(node)) return size(labelled(graph, node).extents) * static_cast<double>(node.operands.size());
  if (node.is<op::Scan>()) return size(node.type.shape);
  if (!node.is<op::Map>() || node.is(ScalarOp::Cast) || node.is(ScalarOp::Bitcast) || node.is(ScalarOp::Select))
    return 0;
  return size(node.type.shape) * (node.is(ScalarOp::PairDot) ? 3 : node.is(ScalarOp::Fma) ? 2 : 1);
}

class Creditor {
 public:
  Creditor(const plan::Plan& plan, const Graph& written, const Computation& scheduled)
      : written_(written), scheduled_(scheduled), is_launched_(scheduled.graph.size()) {
    plan::for_each_procedure(plan, [&](const plan::Procedure& procedure) {
      for (const plan::Launch& launch : procedure.launches) {
        for (const NodeId id : launch.nodes) is_launched_[id] = true;
      }
    });
  }

  void credit(std::vector<plan::Launch>& launches) const {
    const Graph& graph = scheduled_.graph;
    std::vector<int> first_launch(graph.size(), kNoLaunch);
    std::vector<bool> is_credited(graph.origins().size());
    for (int index = 0; index < std::ssize(launches); ++index) {
      for (const NodeId id : launches[index].nodes) {
        launches[index].origins.push_back(graph[id].origin);
        is_credited[graph[id].origin] = true;
        if (first_launch[id] != kNoLaunch) continue;
        first_launch[id] = index;
        launches[index].arithmetic += arithmetic_of(graph, graph[id]);
      }
    }
    const std::vector<int> homes = homes_of_written(first_launch);
    for (NodeId id = 0; id < written_.size(); ++id) {
      const Node& node = written_[id];
      if (homes[id] != kNoLaunch && !node.is<op::Parameter>() && !is_credited[node.origin])
        launches[homes[id]].origins.push_back(node.origin);
    }
    for (plan::Launch& launch : launches) {
      std::erase(launch.origins, 0);
      std::ranges::sort(launch.origins);
      launch.origins.erase(std::unique(launch.origins.begin(), launch.origins.end()), launch.origins.end());
    }
  }

 private:
  /// For each of the user's nodes, the first launch to compute what it became, or else what one of its users became.
  std::vector<int> homes_of_written(const std::vector<int>& first_launch) const {
    std::vector<int> homes(written_.size(), kNoLaunch);
    for (NodeId id = written_.size(); id-- > 0;) {
      if (const NodeId heir = scheduled_.heirs[id]; heir >= 0 && is_launched_[heir]) homes[id] = first_launch[heir];
      for (const NodeId operand : value_operands(written_[id])) homes[operand] = std::min(homes[operand], homes[id]);
    }
    return homes;
  }

  const Graph& written_;
  const Computation& scheduled_;
  std::vector<bool> is_launched_;  ///< By any procedure.
};

}  // namespace

void credit_launches(plan::Plan& plan, const Graph& written, const Computation& scheduled) {
  const Creditor creditor(plan, written, scheduled);
  plan::for_each_procedure(plan, [&](plan::Procedure& procedure) { creditor.credit(procedure.launches); });
}

}  // namespace tjit
