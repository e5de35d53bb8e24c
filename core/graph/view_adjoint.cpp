#include "core/graph/view_adjoint.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/graph/formula.hpp"

namespace tjit {
namespace {

/// Finds the places of an affine view that read a given element of its source. The view's variables are the unknowns,
/// and the source's axes are numbered after them. Each equation removes one unknown, or else narrows the region.
class Inverse {
 public:
  Inverse(const op::View& primitive, const Shape& view_shape, const Shape& source_shape)
      : view_shape_(view_shape), source_shape_(source_shape), places_(axis_variables(view_shape)) {
    const Indices element = axis_variables(source_shape, rank());
    for (size_t axis = 0; axis < element.size(); ++axis) {
      solve(primitive.indices[axis].substitute(places_) - element[axis]);
    }
    region_.intersect(primitive.region.substitute(places_));
  }

  /// Reads `cotangent` at those places, and sums over the unknowns that are left.
  Tensor gathered_sum(Tensor cotangent) const {
    const Axes open = other_axes(solved_, rank());
    // An open axis keeps its place ahead of the source's last axis, so that the sum reads memory in order.
    const int source_rank = static_cast<int>(source_shape_.size());
    Axes order;
    for (int axis = 0, next = 0; axis <= rank(); ++axis) {
      while (next < source_rank && first_place_of(rank() + next) <= axis) order.push_back(rank() + next++);
      if (axis < rank() && view_shape_[axis] > 1 && std::ranges::count(open, axis) > 0) order.push_back(axis);
    }
    const Shape shape = picked(joined(view_shape_, source_shape_), order);
    Indices renamed(rank() + source_rank);
    Axes summed;
    for (int axis = 0; axis < std::ssize(order); ++axis) {
      renamed[order[axis]] = Index::variable(axis, shape[axis]);
      if (order[axis] < rank()) summed.push_back(axis);
    }
    const Tensor terms = view(cotangent, shape, substitute(places_, renamed), region_.substitute(renamed));
    return reduced(Reduction::Sum, terms, summed);
  }

 private:
  int rank() const { return static_cast<int>(view_shape_.size()); }

  /// The first axis of the view whose place depends on a variable.
  int first_place_of(int variable) const {
    const auto found = std::ranges::find_if(places_, [&](const Index& place) { return place.uses(variable); });
    return found == places_.end() ? 0 : static_cast<int>(found - places_.begin());
  }

  /// Makes `equation` zero.
  void solve(const Index& equation) {
    Index unknown;
    for (const Index::Term& term : equation.terms()) {
      const int id = term.atom->id;
      if (id >= 0 && id < rank() && equation.is_linear_in(id)) unknown = unknown + Index::of(term);
    }
    if (unknown.is_constant()) return require_zero(equation);
    const Index target = unknown - equation;

    // If the other terms fit between two steps of the largest, as in a window that does not overlap the next, then
    // the target's quotient and remainder give them all.
    const Index::Term& largest = *std::ranges::max_element(unknown.terms(), {}, &Index::Term::factor);
    const Index rest = unknown - Index::of(largest);
    if (largest.factor > 0 && rest.range().within(0, largest.factor - 1) && !uses_unknowns(target)) {
      assign(largest.atom->id, target / largest.factor);
      return solve(rest - target % largest.factor);
    }
    const auto length = [](const Index::Term& term) { return term.atom->range.high; };
    const Index::Term& longest = *std::ranges::max_element(unknown.terms(), {}, length);
    const Index multiple = (Index::of(longest) - equation) * (longest.factor > 0 ? 1 : -1);
    require_zero(multiple % std::abs(longest.factor));
    assign(longest.atom->id, multiple / std::abs(longest.factor));
  }

  bool uses_unknowns(const Index& index) const {
    return std::ranges::any_of(axes_from(0, rank()), [&](int id) { return index.uses(id); });
  }

  void require_zero(const Index& index) {
    region_.require(index);
    region_.require(-index);
  }

  void assign(int id, const Index& value) {
    solved_.push_back(id);
    for (Index& place : places_) place = place.substitute(id, value);
    region_ = region_.transformed([&](const Index& bound) { return bound.substitute(id, value); });
  }

  Shape view_shape_;
  Shape source_shape_;
  Indices places_;
  Region region_;
  Axes solved_;
};

/// Consecutive elements along one axis, and all of the other axes.
struct AxisSlice {
  int axis;
  int64_t start;
  Shape shape;
};

/// The slice that a node is, perhaps reshaped.
std::optional<AxisSlice> as_slice(Tensor viewed) {
  const op::View* primitive = as_plain_view(viewed.node());
  if (primitive == nullptr) return std::nullopt;
  const Tensor source = viewed.operand(0);
  if (viewed.size() == 0 || viewed.size() >= source.size()) return std::nullopt;
  const Index position = flatten(axis_variables(viewed.shape()), viewed.shape());
  for (int axis = 0; axis < source.rank(); ++axis) {
    const Range range = primitive->indices[axis].range();
    AxisSlice slice{axis, range.low, source.shape()};
    slice.shape[axis] = range.high - range.low + 1;
    if (element_count(slice.shape) != viewed.size()) continue;
    Indices expected = unflatten(position, slice.shape);
    expected[axis] = expected[axis] + slice.start;
    if (expected == primitive->indices) return slice;
  }
  return std::nullopt;
}

Tensor scattered_sum(Tensor viewed, Tensor cotangent) {
  const op::View& primitive = *viewed.node().as<op::View>();
  const Tensor source = viewed.operand(0);
  const std::vector<NodeId> positions(viewed.node().operands.begin() + 1, viewed.node().operands.end());
  Indices indices = primitive.indices;
  if (!primitive.region.is_everywhere()) {
    for (int axis = 0; axis < source.rank(); ++axis)
      indices[axis] = min(max(indices[axis], 0), source.extent(axis) - 1);
    const NodeId inside = viewed.graph().add(op::View{axis_variables(viewed.shape()), primitive.region}, viewed.type(),
                                             joined({cotangent.id()}, positions));
    cotangent = viewed.sibling(inside);
  }
  return scattered(filled_like(source, 0), cotangent, indices, positions, true);
}

}  // namespace

Tensor view_adjoint(Tensor viewed, Tensor cotangent) {
  const op::View& primitive = *viewed.node().as<op::View>();
  const Tensor source = viewed.operand(0);
  if (viewed.size() == 0 || source.size() == 0) return filled_like(source, 0);
  if (is_reshape(viewed.graph(), viewed.node())) return reshaped(cotangent, source.shape());
  if (viewed.node().operands.size() > 1 || !std::ranges::all_of(primitive.indices, &Index::is_affine)) {
    return scattered_sum(viewed, cotangent);
  }
  return Inverse(primitive, viewed.shape(), source.shape()).gathered_sum(cotangent);
}

bool SliceAdjoints::add(Tensor viewed, Tensor cotangent) {
  const std::optional<AxisSlice> slice = as_slice(viewed);
  if (!slice || (!parts_.empty() && slice->axis != axis_)) return false;
  axis_ = slice->axis;
  const auto next = parts_.lower_bound(slice->start + slice->shape[axis_]);
  if (next != parts_.begin()) {
    auto& [start, part] = *std::prev(next);
    if (start == slice->start && part.shape() == slice->shape) {
      part = part + reshaped(cotangent, slice->shape);
      return true;
    }
    if (start + part.extent(axis_) > slice->start) return false;
  }
  parts_.emplace(slice->start, reshaped(cotangent, slice->shape));
  return true;
}

std::optional<Tensor> SliceAdjoints::total(Tensor source) const {
  if (parts_.empty()) return std::nullopt;
  std::vector<NodeId> pieces;
  const int64_t first = parts_.begin()->first;
  int64_t end = first;
  for (const auto& [start, part] : parts_) {
    pieces.push_back((start == end ? part : sliced(part, axis_, end - start, start - end + part.extent(axis_))).id());
    end = start + part.extent(axis_);
  }
  const Tensor covered = source.sibling(pieces.size() == 1 ? pieces[0] : source.graph().concat(pieces, axis_));
  return covered.shape() == source.shape() ? covered : sliced(covered, axis_, -first, source.extent(axis_));
}

}  // namespace tjit
