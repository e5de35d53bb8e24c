#include "core/index/index_map.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/support/math.hpp"

namespace tjit {

Indices axis_variables(std::span<const int64_t> shape, int first) {
  Indices variables;
  variables.reserve(shape.size());
  for (const int64_t extent : shape) variables.push_back(Index::variable(first++, extent));
  return variables;
}

Index flatten(const Indices& indices, std::span<const int64_t> shape) {
  Index position;
  for (size_t axis = 0; axis < shape.size(); ++axis) position = position * shape[axis] + indices[axis];
  return position;
}

Indices unflatten(const Index& position, std::span<const int64_t> shape) {
  Indices indices(shape.size());
  if (std::ranges::count(shape, 0) > 0) return indices;
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    indices[axis] = axis == 0 ? position / stride : position / stride % shape[axis];
    stride *= shape[axis];
  }
  return indices;
}

Indices substitute(const Indices& indices, std::span<const Index> values) {
  Indices result;
  result.reserve(indices.size());
  for (const Index& index : indices) result.push_back(index.substitute(values));
  return result;
}

uint64_t hash_of(const Indices& indices) {
  uint64_t hash = indices.size();
  for (const Index& index : indices) hash = mix(hash, index.hash());
  return hash;
}

Region Region::where(const Index& bound) {
  Region region;
  region.require(bound);
  return region;
}

Region Region::inside(const Indices& indices, std::span<const int64_t> shape) {
  Region region;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (indices[axis].range().within(0, shape[axis] - 1)) continue;
    region.require(indices[axis]);
    region.require(shape[axis] - 1 - indices[axis]);
  }
  return region;
}

void Region::require(const Index& bound) {
  const Range range = bound.range();
  if (range.low >= 0 || is_empty()) return;
  if (range.high < 0) {
    bounds_ = {-1};  // Nowhere.
    return;
  }
  // Of two bounds that differ by a constant, the lesser decides.
  const auto parallel = std::ranges::find_if(bounds_, [&](const Index& old) { return (old - bound).is_constant(); });
  if (parallel != bounds_.end()) {
    *parallel = min(*parallel, bound);
  } else {
    bounds_.push_back(bound);
  }
  // In one order, equal regions compare equal.
  std::ranges::sort(bounds_, {}, &Index::hash);
}

void Region::intersect(const Region& other) {
  for (const Index& bound : other.bounds_) require(bound);
}

bool Region::contains(std::span<const int64_t> point) const {
  return std::ranges::all_of(bounds_, [&](const Index& bound) { return bound.evaluate(point) >= 0; });
}

Region Region::substitute(std::span<const Index> values) const {
  return transformed([&](const Index& bound) { return bound.substitute(values); });
}

Region Region::transformed(const std::function<Index(const Index&)>& change) const {
  Region region;
  for (const Index& bound : bounds_) region.require(change(bound));
  return region;
}

std::string to_string(const Region& region) {
  std::string text;
  for (const Index& bound : region.bounds())
    text += fmt::format("{}{} >= 0", text.empty() ? "" : ", ", to_string(bound));
  return text;
}

}  // namespace tjit
