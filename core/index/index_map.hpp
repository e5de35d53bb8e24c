#pragma once

#include <span>
#include <vector>

#include "core/index/index.hpp"

namespace tjit {

/// One variable for each axis, numbered from `first`.
Indices axis_variables(std::span<const int64_t> shape, int first = 0);
/// The row-major position of an element.
Index flatten(const Indices& indices, std::span<const int64_t> shape);
/// The element at a row-major position. A position outside the tensor puts the first index out of range.
Indices unflatten(const Index& position, std::span<const int64_t> shape);
Indices substitute(const Indices& indices, std::span<const Index> values);
uint64_t hash_of(const Indices& indices);

/// A region of index space: the points at which every bound is at least zero.
class Region {
 public:
  /// Everywhere.
  Region() = default;
  /// Where `bound` >= 0.
  static Region where(const Index& bound);
  /// Where `indices` lie inside a tensor of this shape.
  static Region inside(const Indices& indices, std::span<const int64_t> shape);

  /// Narrows the region to where `bound` >= 0.
  void require(const Index& bound);
  void intersect(const Region& other);

  const Indices& bounds() const { return bounds_; }
  bool is_everywhere() const { return bounds_.empty(); }
  /// True only if the ranges of the variables prove it.
  bool is_empty() const { return !bounds_.empty() && bounds_[0].is_constant(); }
  bool contains(std::span<const int64_t> point) const;
  Region substitute(std::span<const Index> values) const;
  Region transformed(const std::function<Index(const Index&)>& change) const;

  bool operator==(const Region&) const = default;

 private:
  Indices bounds_;
};

std::string to_string(const Region& region);

}  // namespace tjit
