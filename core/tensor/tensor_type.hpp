#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/tensor/dtype.hpp"

namespace tjit {

using Shape = std::vector<int64_t>;

inline constexpr int kLargestRank = 64;

int64_t element_count(const Shape& shape);
/// Row-major strides, in elements.
Shape strides_of(const Shape& shape);
/// "[2, 3]"
std::string to_string(const Shape& shape);

struct TensorType {
  DType dtype = DType::F32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return element_count(shape); }
  int64_t bytes() const { return size() * bytes_of(dtype); }
  bool operator==(const TensorType&) const = default;
};

/// Whether the tensor takes fewer than 2^63 bytes, counting an empty axis as one element.
bool is_addressable(const TensorType& type);
/// "f32[2, 3]"
std::string to_string(const TensorType& type);

}  // namespace tjit
