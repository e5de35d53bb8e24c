#include "core/tensor/scalar.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace tjit {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The layout of a 16-bit float.
struct HalfFormat {
  int fraction_bits;
  int min_exponent;

  explicit HalfFormat(DType dtype)
      : fraction_bits(dtype == DType::F16 ? 10 : 7), min_exponent(dtype == DType::F16 ? -14 : -126) {}
  uint64_t one() const { return uint64_t{1} << fraction_bits; }
  uint64_t infinity() const { return 0x8000 - one(); }

  uint64_t encode(double value) const {
    const uint64_t sign = std::signbit(value) ? 0x8000 : 0;
    if (std::isnan(value)) return sign | infinity() | one() / 2;
    if (std::isinf(value)) return sign | infinity();
    const int exponent = std::max(std::ilogb(value), min_exponent);
    // A fraction that rounds up to two carries into the exponent by plain addition.
    const auto units = static_cast<uint64_t>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
    return sign | std::min((exponent - min_exponent) * one() + units, infinity());
  }

  double decode(uint64_t bits) const {
    const uint64_t magnitude = bits & 0x7fff;
    const int steps = std::max(static_cast<int>(magnitude >> fraction_bits) - 1, 0);
    double value = std::ldexp(static_cast<double>(magnitude - steps * one()), min_exponent + steps - fraction_bits);
    if (magnitude >= infinity()) value = magnitude == infinity() ? kInfinity : std::nan("");
    return bits == magnitude ? value : -value;
  }
};

uint64_t all_bits(DType dtype) { return ~uint64_t{0} >> (64 - 8 * bytes_of(dtype)); }

/// A double that rounds to any narrower float as `value` itself would: lost bits leave a trace in the last one.
double sticky_double(uint64_t value) {
  const int excess = std::max(0, 11 - std::countl_zero(value));
  const uint64_t kept = value >> excess;
  return std::ldexp(static_cast<double>(kept | ((kept << excess) != value ? 1 : 0)), excess);
}

}  // namespace

Scalar Scalar::from_double(DType dtype, double value) {
  if (dtype == DType::F64) return {dtype, std::bit_cast<uint64_t>(value)};
  if (dtype == DType::F32) return {dtype, std::bit_cast<uint32_t>(static_cast<float>(value))};
  if (is_half(dtype)) return {dtype, HalfFormat(dtype).encode(value)};
  if (dtype == DType::Bool) return {dtype, value != 0 ? 1U : 0U};
  if (std::isnan(value)) return {dtype, 0};
  if (value <= lowest(dtype).as_double()) return lowest(dtype);
  if (value >= highest(dtype).as_double()) return highest(dtype);
  return value < 0 ? from_int(dtype, static_cast<int64_t>(value)) : from_uint(dtype, static_cast<uint64_t>(value));
}

Scalar Scalar::from_uint(DType dtype, uint64_t value) {
  if (is_integer(dtype)) return {dtype, value & all_bits(dtype)};
  return from_double(dtype, dtype == DType::F64 ? static_cast<double>(value) : sticky_double(value));
}

Scalar Scalar::from_int(DType dtype, int64_t value) {
  const auto bits = static_cast<uint64_t>(value);
  if (value >= 0 || !is_float(dtype)) return from_uint(dtype, bits);
  return from_double(dtype, -from_uint(dtype, -bits).as_double());
}

Scalar Scalar::lowest(DType dtype) {
  if (is_float(dtype)) return from_double(dtype, -kInfinity);
  return {dtype, is_signed(dtype) ? all_bits(dtype) / 2 + 1 : 0};
}

Scalar Scalar::highest(DType dtype) {
  if (is_float(dtype) || dtype == DType::Bool) return from_double(dtype, kInfinity);
  return {dtype, is_signed(dtype) ? all_bits(dtype) / 2 : all_bits(dtype)};
}

double Scalar::as_double() const {
  if (dtype == DType::F64) return std::bit_cast<double>(bits);
  if (dtype == DType::F32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (is_half(dtype)) return HalfFormat(dtype).decode(bits);
  return is_signed(dtype) ? static_cast<double>(as_int()) : static_cast<double>(bits);
}

int64_t Scalar::as_int() const {
  const int unused = is_signed(dtype) ? 64 - 8 * bytes_of(dtype) : 0;
  return static_cast<int64_t>(bits << unused) >> unused;
}

Scalar Scalar::cast(DType to) const {
  if (to == dtype) return *this;
  if (is_float(dtype)) return from_double(to, as_double());
  return is_signed(dtype) ? from_int(to, as_int()) : from_uint(to, bits);
}

std::string to_string(const Scalar& scalar) {
  if (scalar.dtype == DType::Bool) return scalar.bits != 0 ? "True" : "False";
  if (scalar.dtype == DType::F64) return fmt::to_string(scalar.as_double());
  if (is_float(scalar.dtype)) return fmt::to_string(static_cast<float>(scalar.as_double()));
  return is_signed(scalar.dtype) ? fmt::to_string(scalar.as_int()) : fmt::to_string(scalar.bits);
}

}  // namespace tjit
