#include "core/tensor/convert.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "core/support/error.hpp"

namespace tjit {
namespace {

/// Calls `action` with a zero of the C++ type of `dtype`, which is no 16-bit float.
void with_native_type(DType dtype, auto action) {
  switch (dtype) {
    case DType::I8: return action(int8_t{});
    case DType::I16: return action(int16_t{});
    case DType::I32: return action(int32_t{});
    case DType::I64: return action(int64_t{});
    case DType::U16: return action(uint16_t{});
    case DType::U32: return action(uint32_t{});
    case DType::U64: return action(uint64_t{});
    case DType::F32: return action(float{});
    case DType::F64: return action(double{});
    default: return action(uint8_t{});
  }
}

template <class From, class To>
HostTensor transformed(const HostTensor& tensor, DType dtype, auto change) {
  HostTensor result({dtype, tensor.type().shape});
  To* const to = reinterpret_cast<To*>(result.mutable_data());
  const std::byte* const from = tensor.data();
  for (int64_t i = 0, count = tensor.type().size(); i < count; ++i) {
    From element;
    std::memcpy(&element, from + i * sizeof element, sizeof element);
    to[i] = change(element);
  }
  return result;
}

float widen_bf16(uint16_t half) { return std::bit_cast<float>(uint32_t{half} << 16U); }

float widen_f16(uint16_t half) {
  const uint32_t magnitude = (half & 0x7fffU) << 13U;
  // Scaling corrects the exponent's bias, and normalises a subnormal on the way.
  const float value = magnitude >= 0x7c00U << 13U ? std::bit_cast<float>(magnitude | 0x7f800000U)
                                                  : std::bit_cast<float>(magnitude) * 0x1p112F;
  return half >= 0x8000 ? -value : value;
}

/// Rounds `bits` to a multiple of 2^`dropped`, with ties to even, and divides by that.
uint32_t shift_rounding(uint32_t bits, unsigned dropped) {
  return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1U)) >> dropped;
}

uint16_t narrow_to_bf16(float value) {
  return std::isnan(value) ? 0x7fc0 : shift_rounding(std::bit_cast<uint32_t>(value), 16);
}

uint16_t narrow_to_f16(float value) {
  if (std::isnan(value)) return 0x7e00;
  const uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  const float magnitude = std::abs(value);
  // Adding a half leaves a small number rounded to units of 2^-24 in the low bits.
  if (magnitude < 0x1p-14F) return sign | (std::bit_cast<uint32_t>(magnitude + 0.5F) - std::bit_cast<uint32_t>(0.5F));
  return sign | std::min(shift_rounding(std::bit_cast<uint32_t>(magnitude) - (112U << 23U), 13), 0x7c00U);
}

HostTensor to_half(const HostTensor& tensor, DType to) {
  if (tensor.type().dtype == DType::F32) {
    if (to == DType::F16) return transformed<float, uint16_t>(tensor, to, [](float x) { return narrow_to_f16(x); });
    return transformed<float, uint16_t>(tensor, to, [](float x) { return narrow_to_bf16(x); });
  }
  // Going through f32 would round twice.
  HostTensor result({to, tensor.type().shape});
  const int64_t size = tensor.type().size();
  for (int64_t i = 0; i < size; ++i) result.set(i, tensor.at(i));
  return result;
}

template <class From, class To>
HostTensor cast_elements(const HostTensor& tensor, DType to, std::string_view place) {
  return transformed<From, To>(tensor, to, [&](From value) {
    if constexpr (std::is_integral_v<From> && std::is_integral_v<To>) {
      if (!std::in_range<To>(value)) {
        fail("{} is {} and holds {}, which does not fit the declared {}", place, to_string(tensor.type()), value,
             name_of(to));
      }
    }
    return static_cast<To>(value);
  });
}

}  // namespace

HostTensor convert(const HostTensor& tensor, DType to, std::string_view place) {
  const DType from = tensor.type().dtype;
  ensure(is_convertible(from, to), "a conversion that is not allowed");
  if (from == to) return tensor;
  if (from == DType::F16) {
    return convert(transformed<uint16_t, float>(tensor, DType::F32, [](uint16_t x) { return widen_f16(x); }), to,
                   place);
  }
  if (from == DType::BF16) {
    return convert(transformed<uint16_t, float>(tensor, DType::F32, [](uint16_t x) { return widen_bf16(x); }), to,
                   place);
  }
  if (is_half(to)) return to_half(tensor, to);
  HostTensor result;
  with_native_type(from, [&]<class From>(From) {
    with_native_type(to, [&]<class To>(To) {
      if constexpr (std::is_integral_v<From> || !std::is_integral_v<To>)
        result = cast_elements<From, To>(tensor, to, place);
    });
  });
  return result;
}

}  // namespace tjit
