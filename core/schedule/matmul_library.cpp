#include <algorithm>

#include "core/schedule/restructure.hpp"

namespace tjit {
namespace {

/// Below these, a generated kernel with its fused neighbours is the better choice.
constexpr int64_t kLeastSide = 16;
constexpr double kLeastMultiplyAdds = 1 << 24;

/// A contraction's labels, by their part in a batched matrix product.
class MatrixForm {
 public:
  enum Part : uint8_t { Batch, Rows, Columns, Inner };

  MatrixForm(const Graph& graph, const Node& node) : form_(labelled(graph, node)) {
    const auto has = [&](size_t slot, int label) { return std::ranges::count(form_.labels[slot], label) > 0; };
    for (int label = 0; label < std::ssize(form_.extents); ++label) {
      const Part kept = has(0, label) ? (has(1, label) ? Batch : Rows) : Columns;
      labels_[label < node.type.rank() ? kept : Inner].push_back(label);
    }
  }

  int64_t size(Part part) const { return element_count(shape(part)); }

  /// An operand as a stack of matrices.
  NodeId matrices(Graph& graph, const Node& node, size_t slot, Part rows, Part columns) const {
    const Shape stacked{size(Batch), size(rows), size(columns)};
    const Indices position = axis_variables(stacked);
    Indices values(form_.extents.size());
    int axis = 0;
    for (const Part part : {Batch, rows, columns}) {
      const Indices digits = unflatten(position[axis++], shape(part));
      for (size_t digit = 0; digit < digits.size(); ++digit) values[labels_[part][digit]] = digits[digit];
    }
    // The library reads half floats as they are, so the cast goes last, where it can be seen through.
    const Node& operand = graph[node.operands[slot]];
    const NodeId source = is_free_cast(graph, operand) ? operand.operands[0] : node.operands[slot];
    return graph.cast(graph.view(source, stacked, form_.pick(slot, values)), node.type.dtype);
  }

  /// Where an element of the original result lies along one axis of the stacked one.
  Index position(Part part) const {
    Indices digits;
    for (const int label : labels_[part]) digits.push_back(Index::variable(label, form_.extents[label]));
    return flatten(digits, shape(part));
  }

 private:
  Shape shape(Part part) const {
    Shape extents;
    for (const int label : labels_[part]) extents.push_back(form_.extents[label]);
    return extents;
  }

  Labelled form_;
  std::array<std::vector<int>, 4> labels_;
};

}  // namespace

bool suits_matmul_library(const Graph& graph, const Node& node, const Target& target) {
  if (!target.has_matmul_library || !node.is<op::Contract>() || !is_float(node.type.dtype)) return false;
  const MatrixForm form(graph, node);
  const int64_t inner = form.size(MatrixForm::Inner);
  const auto [least, most] = std::minmax({form.size(MatrixForm::Rows), form.size(MatrixForm::Columns), inner});
  // A library may add a whole row into one accumulator, which drifts when the row is very long.
  constexpr int64_t kLongestInner = 1 << 15;
  return least >= kLeastSide && std::max(most, form.size(MatrixForm::Batch)) <= INT32_MAX && inner <= kLongestInner &&
         static_cast<double>(node.type.size()) * static_cast<double>(inner) >= kLeastMultiplyAdds;
}

Computation shape_for_matmul_library(const Computation& computation, const Target& target) {
  return rewrite(computation, [&](Graph& graph, Node node, NodeId) {
    if (!suits_matmul_library(graph, node, target)) return keep(graph, std::move(node));
    using enum MatrixForm::Part;
    const MatrixForm form(graph, node);
    const NodeId left = form.matrices(graph, node, 0, Rows, Inner);
    const NodeId right = form.matrices(graph, node, 1, Inner, Columns);
    return graph.view(graph.contract(left, {0, 1, 3}, right, {0, 3, 2}, 3), node.type.shape,
                      {form.position(Batch), form.position(Rows), form.position(Columns)});
  });
}

}  // namespace tjit
