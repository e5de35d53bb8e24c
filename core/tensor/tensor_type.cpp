#include "core/tensor/tensor_type.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/support/format.hpp"

namespace tjit {

int64_t element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1}, std::multiplies<>());
  return strides;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

bool is_addressable(const TensorType& type) {
  int64_t bytes = bytes_of(type.dtype);
  return std::ranges::none_of(
      type.shape, [&](int64_t extent) { return __builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes); });
}

std::string to_string(const TensorType& type) { return std::string(name_of(type.dtype)) + to_string(type.shape); }

}  // namespace tjit
