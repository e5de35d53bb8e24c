#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "core/schedule/gpu/restructure.hpp"
#include "core/schedule/softmax_pattern.hpp"

namespace tjit {
namespace {

bool has_blend_shape(const Labelled& form, size_t slot, int rank) {
  constexpr int64_t kLeastSide = 16;
  constexpr int64_t kMostColumns = 512;
  /// One group walks through all keys, so with many of them there must be many groups too.
  constexpr int64_t kFewKeys = 2048;
  int64_t rows = 1;
  int64_t columns = 1;
  for (int label = 0; label < rank; ++label) {
    rows *= std::ranges::count(form.labels[1 - slot], label) == 0 ? form.extents[label] : 1;
    columns *= std::ranges::count(form.labels[slot], label) == 0 ? form.extents[label] : 1;
  }
  const int64_t keys = form.extents.back();
  const int64_t queries = element_count({form.extents.begin(), form.extents.begin() + rank}) / columns;
  return std::ssize(form.extents) == rank + 1 && std::min({rows, 2 * columns, keys}) >= kLeastSide &&
         columns <= kMostColumns && keys <= std::max(kFewKeys, 4 * queries);
}

/// where(x != x, 0, x), which exporters put after the softmax of attention.
bool replaces_nan_by_zero(const Graph& graph, const Node& node) {
  return node.is(ScalarOp::Select) && is_constant(graph[node.operands[1]], 0) &&
         graph[node.operands[0]].is(ScalarOp::Ne) &&
         graph[node.operands[0]].operands == std::vector{node.operands[2], node.operands[2]};
}

class Blender {
 public:
  explicit Blender(const Computation& computation) : before_(computation.graph), uses_(count_uses(computation)) {}

  NodeId visit(Graph& graph, Node node, NodeId old) {
    const bool is_f32_product = node.is<op::Contract>() && node.type.dtype == DType::F32;
    for (size_t slot = 0; is_f32_product && slot < 2; ++slot) {
      if (const std::optional<NodeId> found = blend(graph, node, old, slot)) return *found;
    }
    return zeroes_empty_rows(graph, node) ? unless_empty(graph, graph[node.operands[2]]) : keep(graph, std::move(node));
  }

 private:
  /// The largest score of each row, and which row each element of the result has.
  struct Rows {
    NodeId peak = 0;
    Indices row;
  };

  std::optional<NodeId> blend(Graph& graph, const Node& product, NodeId old, size_t slot) {
    const Labelled form = labelled(graph, product);
    const int rank = product.type.rank();
    if (!has_blend_shape(form, slot, rank)) return std::nullopt;
    const Node& values = graph[product.operands[1 - slot]];
    const bool has_half_values = is_free_cast(graph, values);

    Indices position = axis_variables(graph.shape(product.operands[slot]));
    NodeId id = product.operands[slot];
    for (old = before_[old].operands[slot]; uses_[old] == 1 && graph[id].operands.size() == 1;
         old = before_[old].operands[0]) {
      const auto* view = graph[id].as<op::View>();
      const bool is_rounding = graph[id].is(ScalarOp::Cast) && has_half_values &&
                               (graph.dtype(id) == DType::F32 || graph.dtype(id) == graph.dtype(values.operands[0]));
      if (view != nullptr ? !view->region.is_everywhere() : !is_rounding) return std::nullopt;
      if (view != nullptr) position = substitute(view->indices, position);
      id = graph[id].operands[0];
    }
    const bool drops_nan = replaces_nan_by_zero(graph, graph[id]);
    if (drops_nan) id = graph[id].operands[2];
    const std::optional<Softmax> softmax = match_softmax(graph, graph[id]);
    if (!softmax || uses_[old] != 1 || softmax->axes.size() != 1 || graph.dtype(id) != DType::F32) return std::nullopt;

    Indices row = substitute(position, form.pick(slot, axis_variables(form.extents)));
    const int axis = softmax->axes[0];
    if (row[axis] != Index::variable(rank, graph.shape(id)[axis]) || graph.shape(id)[axis] != form.extents[rank])
      return std::nullopt;
    row.erase(row.begin() + axis);
    if (std::ranges::any_of(row, [&](const Index& index) { return index.uses(rank); })) return std::nullopt;

    const NodeId scores = graph.view(softmax->scores, graph.shape(product.operands[slot]), position);
    const NodeId result = graph.add(op::Contract{form.labels[slot], form.labels[1 - slot],
                                                 drops_nan ? Reduction::BlendUnlessNan : Reduction::Blend},
                                    product.type, {scores, product.operands[1 - slot]});
    if (!drops_nan) rows_[result] = {softmax->peak, row};
    return result;
  }

  /// where(peak == -inf, 0, blend)
  bool zeroes_empty_rows(const Graph& graph, const Node& node) const {
    if (!node.is(ScalarOp::Select) || !rows_.contains(node.operands[2]) || !is_constant(graph[node.operands[1]], 0))
      return false;
    const Rows& rows = rows_.at(node.operands[2]);
    const Node& spread = graph[node.operands[0]];
    const auto* view = spread.as<op::View>();
    if (view == nullptr || !view->region.is_everywhere() || view->indices != rows.row) return false;
    const Node& test = graph[spread.operands[0]];
    return test.is(ScalarOp::Eq) && test.operands[0] == rows.peak && is_constant(graph[test.operands[1]], -INFINITY);
  }

  static NodeId unless_empty(Graph& graph, Node blend) {
    std::get<op::Contract>(blend.op).reduction = Reduction::BlendUnlessEmpty;
    return keep(graph, std::move(blend));
  }

  const Graph& before_;
  std::vector<int> uses_;
  std::unordered_map<NodeId, Rows> rows_;
};

}  // namespace

Computation form_blends(const Computation& computation) {
  Blender blender(computation);
  return rewrite(computation,
                 [&](Graph& graph, Node node, NodeId old) { return blender.visit(graph, std::move(node), old); });
}

}  // namespace tjit
