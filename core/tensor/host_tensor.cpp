#include "core/tensor/host_tensor.hpp"

#include <cstdlib>
#include <cstring>

#include "core/support/error.hpp"

namespace tjit {

HostTensor::HostTensor(TensorType type)
    : type_(std::move(type)), data_(static_cast<std::byte*>(std::calloc(type_.bytes() + 1, 1)), std::free) {
  if (!data_) unavailable("not enough memory for a tensor of type {}", to_string(type_));
}

Scalar HostTensor::at(int64_t position) const {
  Scalar value{type_.dtype, 0};
  std::memcpy(&value.bits, data() + position * bytes_of(type_.dtype), bytes_of(type_.dtype));
  return value;
}

void HostTensor::set(int64_t position, Scalar value) {
  const uint64_t bits = value.cast(type_.dtype).bits;
  std::memcpy(mutable_data() + position * bytes_of(type_.dtype), &bits, bytes_of(type_.dtype));
}

}  // namespace tjit
