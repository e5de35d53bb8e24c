#pragma once

#include <cstdint>
#include <string>

#include "core/tensor/dtype.hpp"

namespace tjit {

/// One element of a tensor: its dtype, and its bytes as they lie in memory, zero-extended.
struct Scalar {
  DType dtype = DType::F32;
  uint64_t bits = 0;

  /// Rounds to nearest even. To an integer it truncates and saturates, and NaN gives 0.
  static Scalar from_double(DType dtype, double value);
  /// Wraps to an integer type, and rounds once to a float type.
  static Scalar from_int(DType dtype, int64_t value);
  static Scalar from_uint(DType dtype, uint64_t value);
  /// The ends of the type's order: infinities for floats.
  static Scalar lowest(DType dtype);
  static Scalar highest(DType dtype);

  double as_double() const;
  /// The value of a bool or an integer; a large u64 wraps.
  int64_t as_int() const;
  Scalar cast(DType to) const;

  bool operator==(const Scalar&) const = default;
};

/// The shortest text that reads back as the same value.
std::string to_string(const Scalar& scalar);

}  // namespace tjit
