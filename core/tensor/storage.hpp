#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "core/tensor/tensor_type.hpp"

namespace tjit {

/// The bytes of a file, or of one member of an archive.
class ByteSource {
 public:
  ByteSource() = default;
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;
  virtual ~ByteSource() = default;

  virtual int64_t size() const = 0;
  /// The range lies within `size`.
  virtual void read(int64_t offset, std::span<std::byte> into) = 0;
  /// Null if these bytes cannot be mapped.
  virtual std::shared_ptr<std::byte> map(int64_t /*offset*/, int64_t /*bytes*/) { return nullptr; }

  /// Shorter than `length` if the bytes end first.
  std::string text(int64_t offset, int64_t length);
};

/// A file, or all that comes from a pipe.
std::shared_ptr<ByteSource> open_bytes(const std::string& path);
std::shared_ptr<ByteSource> hold_bytes(std::string content);

/// How a tensor lies in a file.
struct Storage {
  TensorType type;
  std::shared_ptr<ByteSource> source;
  int64_t offset = 0;
  bool is_column_major = false;
  bool is_byte_swapped = false;
  bool is_mapped_unaligned = false;  ///< Else a tensor at an odd offset is copied.
};

/// Part of one axis of a row-major tensor is `count` runs of `bytes`, the first at `first` and each `stride` further.
struct Runs {
  int64_t count;
  int64_t bytes;
  int64_t first;
  int64_t stride;

  static Runs of(const TensorType& whole, int axis, int64_t start, int64_t length);
};

}  // namespace tjit
