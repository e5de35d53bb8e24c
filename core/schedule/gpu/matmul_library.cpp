#include <algorithm>

#include "core/schedule/gpu/restructure.hpp"

namespace tjit {
namespace {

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

/// Whether an operand repeats elements as a convolution's windows do. The library would need that in memory.
bool has_windows(const Graph& graph, NodeId id) {
  while (graph[id].is(ScalarOp::Cast)) id = graph[id].operands[0];
  const auto* view = graph[id].as<op::View>();
  return view != nullptr && graph.type(id).size() > graph.type(graph[id].operands[0]).size() &&
         std::ranges::any_of(view->indices, [](const Index& index) { return index.terms().size() > 1; });
}

bool suits_library(const Graph& graph, const Node& node, const Target& target, bool allows_tf32) {
  if (!node.is<op::Contract>() || is_blend(node.as<op::Contract>()->reduction) || !is_float(node.type.dtype))
    return false;
  const MatrixForm form(graph, node);
  const int64_t inner = form.size(MatrixForm::Inner);
  const auto [least, most] = std::minmax({form.size(MatrixForm::Rows), form.size(MatrixForm::Columns), inner});
  // Tensor cores add a whole row into one accumulator, which drifts when the row is very long. Without them the backend
  // cuts it into a call for each short piece.
  constexpr int64_t kLongestInner = 1 << 15;
  constexpr int64_t kTermsInPiece = 512;
  // Below these, for one call, a generated kernel with its fused neighbours should be quicker.
  constexpr int64_t kLeastSide = 64;
  constexpr int64_t kOneTile = int64_t{128} * 128;
  constexpr double kLeastOnTensorCores = 1 << 26;
  constexpr double kLeastWithout = 1 << 29;
  const bool has_tensor_cores =
      allows_tf32 || node.type.dtype == DType::F64 || is_free_cast(graph, graph[node.operands[0]]);
  // Quads multiply two operands of f32 in parts, on the tensor cores.
  if (target.has_quads && !has_tensor_cores && !is_free_cast(graph, graph[node.operands[1]])) return false;
  const double multiply_adds = static_cast<double>(node.type.size()) *
                               static_cast<double>(has_tensor_cores ? inner : std::min(inner, kTermsInPiece));
  return least >= kLeastSide && node.type.size() / form.size(MatrixForm::Batch) > kOneTile &&
         std::max(most, form.size(MatrixForm::Batch)) <= INT32_MAX && inner <= kLongestInner &&
         multiply_adds >= (has_tensor_cores ? kLeastOnTensorCores : kLeastWithout) &&
         !has_windows(graph, node.operands[0]) && !has_windows(graph, node.operands[1]);
}

/// The nodes from which a Blend's scores follow element by element.
std::vector<bool> find_scores(const Graph& graph) {
  std::vector<bool> is_score(graph.size());
  for (NodeId id = graph.size(); id-- > 0;) {
    const Node& node = graph[id];
    if (node.is<op::Contract>() && is_blend(node.as<op::Contract>()->reduction)) is_score[node.operands[0]] = true;
    if (!is_score[id] || !(node.is<op::Map>() || node.is<op::View>())) continue;
    for (const NodeId operand : node.operands) is_score[operand] = true;
  }
  return is_score;
}

NodeId as_matrices(Graph& graph, const Node& node) {
  using enum MatrixForm::Part;
  const MatrixForm form(graph, node);
  const std::vector<NodeId> operands{form.matrices(graph, node, 0, Rows, Inner),
                                     form.matrices(graph, node, 1, Inner, Columns)};
  const NodeId product =
      graph.add(op::Contract{{0, 1, 3}, {0, 3, 2}, Reduction::Sum, true},
                {node.type.dtype, {form.size(Batch), form.size(Rows), form.size(Columns)}}, operands);
  return graph.view(product, node.type.shape, {form.position(Batch), form.position(Rows), form.position(Columns)});
}

/// If `spread` repeats a whole tensor so that its elements follow `column`.
std::optional<NodeId> as_bias(const Graph& graph, NodeId spread, const Index& column) {
  const auto* view = graph[spread].as<op::View>();
  if (view == nullptr || graph[spread].operands.size() > 1 || !view->region.is_everywhere()) return std::nullopt;
  const NodeId source = graph[spread].operands[0];
  const bool is_whole = graph.type(source).size() == column.range().high + 1;
  return is_whole && flatten(view->indices, graph.shape(source)) == column ? std::optional(source) : std::nullopt;
}

/// `node` with its work done on the matrices that its operand `slot` is a view of, if the library can do that too.
std::optional<NodeId> before_view(Graph& graph, const Node& node, size_t slot) {
  const Node& shaped = graph[node.operands[slot]];
  const auto* view = shaped.as<op::View>();
  if (view == nullptr || shaped.operands.size() > 1 || !view->region.is_everywhere()) return std::nullopt;
  NodeId matrices = shaped.operands[0];
  const auto always = [](NodeId) { return true; };
  if (!library_product(graph, matrices, always) || shaped.type.size() != graph.type(matrices).size())
    return std::nullopt;
  const Shape shape = graph.shape(matrices);
  if (node.is(ScalarOp::Cast)) {
    matrices = graph.cast(matrices, node.type.dtype);
  } else if (const std::optional<NodeId> bias = as_bias(graph, node.operands[1 - slot], view->indices[2])) {
    const NodeId spread = graph.view(*bias, shape, unflatten(Index::variable(2, shape[2]), graph.shape(*bias)));
    matrices = graph.map(ScalarOp::Add, {matrices, spread});
  } else {
    return std::nullopt;
  }
  return graph.view(matrices, node.type.shape, view->indices);
}

}  // namespace

std::optional<LibraryProduct> library_product(const Graph& graph, NodeId id,
                                              const std::function<bool(NodeId)>& is_private) {
  LibraryProduct found{id, {}};
  const auto step_inside = [&] { return is_private(found.product = graph[found.product].operands[0]); };
  if (graph[id].is(ScalarOp::Add) && graph.type(id).rank() == 3) {
    found.bias = as_bias(graph, graph[id].operands[1], Index::variable(2, graph.shape(id)[2]));
    if (!found.bias || !step_inside()) return std::nullopt;
  }
  const bool rounds = graph[found.product].is(ScalarOp::Cast);
  if (rounds && !step_inside()) return std::nullopt;
  const Node& product = graph[found.product];
  if (!product.is<op::Contract>() || !product.as<op::Contract>()->is_for_library) return std::nullopt;
  // The result has the type of the operands as the library reads them, or is f32.
  const auto is_widened = [&](NodeId operand) {
    return is_free_cast(graph, graph[operand]) && graph.dtype(graph[operand].operands[0]) == graph.dtype(id);
  };
  return !rounds || std::ranges::all_of(product.operands, is_widened) ? std::optional(found) : std::nullopt;
}

Computation shape_for_matmul_library(const Computation& computation, const Target& target, bool allows_tf32) {
  const std::vector<bool> is_score = find_scores(computation.graph);
  const std::vector<int> uses = count_uses(computation);
  return rewrite(computation, [&](Graph& graph, Node node, NodeId old) {
    if (!is_score[old] && suits_library(graph, node, target, allows_tf32)) return as_matrices(graph, node);
    for (size_t slot = 0; (node.is(ScalarOp::Cast) || node.is(ScalarOp::Add)) && slot < node.operands.size(); ++slot) {
      if (uses[computation.graph[old].operands[slot]] != 1) continue;
      if (const std::optional<NodeId> moved = before_view(graph, node, slot)) return *moved;
    }
    return keep(graph, std::move(node));
  });
}

}  // namespace tjit
