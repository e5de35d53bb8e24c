#pragma once

#include <cstddef>
#include <memory>

#include "core/tensor/scalar.hpp"
#include "core/tensor/tensor_type.hpp"

namespace tjit {

/// Row-major elements in host memory. Copies share the bytes, which may be a mapped file, and are then not always
/// aligned.
class HostTensor {
 public:
  HostTensor() = default;
  /// Zero-filled.
  explicit HostTensor(TensorType type);
  HostTensor(TensorType type, std::shared_ptr<std::byte> data) : type_(std::move(type)), data_(std::move(data)) {}

  const TensorType& type() const { return type_; }
  const std::byte* data() const { return data_.get(); }
  /// Only for the code that allocated the tensor.
  std::byte* mutable_data() { return data_.get(); }

  Scalar at(int64_t position) const;
  void set(int64_t position, Scalar value);

 private:
  TensorType type_;
  std::shared_ptr<std::byte> data_;
};

/// With bytes of its own.
HostTensor copy_of(const HostTensor& tensor);

}  // namespace tjit
