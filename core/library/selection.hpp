#pragma once

#include <vector>

#include "core/library/conversion.hpp"

namespace tjit::library {

/// Some elements of a tensor, laid out in a shape: what a gather reads and a scatter writes.
class Selection {
 public:
  /// What NumPy's `x[written...]` selects.
  static Selection of(Context& context, Tensor x, const std::vector<Value>& written);

  /// Each axis of `x` follows the axis of `shape` with the same number, until told otherwise.
  Selection(Tensor x, Shape shape);

  const Shape& shape() const { return shape_; }
  Index& index(int axis) { return indices_[axis]; }
  /// An index whose value is the element of `position`, which is below `count`. `axes` place it in the shape.
  Index lookup(Tensor position, const Axes& axes, int64_t count);
  /// Looks up the places along an axis of `x`. They are checked when the graph runs, and count from the end if
  /// negative.
  void index_by(int axis, Tensor places, const Axes& axes);

  Tensor read() const;
  /// A copy of `x` with `updates`, of the selection's shape, assigned or added.
  Tensor write(Tensor updates, bool adds) const;

 private:
  Tensor x_;
  Shape shape_;
  Indices indices_;
  std::vector<NodeId> positions_;
};

/// An array of indices, as i32 or i64.
Tensor to_indices(Context& context, const Value& value);
/// The elements that a slice takes from a sequence of this length.
Progression resolve_slice(Context& context, const Slice& slice, int64_t length);
/// A plain index as a number from 0.
int64_t checked_index(Integer index, int64_t length);

}  // namespace tjit::library
