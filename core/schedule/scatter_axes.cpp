#include "core/schedule/scatter_axes.hpp"

#include <algorithm>

namespace tjit {
namespace {

bool is_uniform(const Graph& graph, NodeId id) {
  const auto* view = graph[id].as<op::View>();
  if (view == nullptr) return graph.type(id).size() == 1;
  return view->region.is_everywhere() && std::ranges::all_of(view->indices, &Index::is_constant);
}

}  // namespace

std::vector<bool> independent_axes(const Graph& graph, const Node& scatter) {
  const int rank = graph.type(scatter.operands[1]).rank();
  std::vector<bool> independent(rank);
  for (const Index& index : scatter.as<op::Scatter>()->indices) {
    if (!index.is_affine()) continue;
    std::vector<int> varying;
    for (const Index::Term& term : index.terms()) {
      const int id = term.atom->id;
      if (id < rank || !is_uniform(graph, scatter.operands[2 + id - rank])) varying.push_back(id);
    }
    if (varying.size() == 1 && varying[0] < rank) independent[varying[0]] = true;
  }
  if (scatter.as<op::Scatter>()->is_partitioned) independent[0] = true;
  return independent;
}

}  // namespace tjit
