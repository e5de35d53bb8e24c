#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tjit {

enum class DType : uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64 };
enum class Kind : uint8_t { Bool, Signed, Unsigned, Float };

struct DTypeInfo {
  DType dtype;
  std::string_view name;
  std::string_view long_name;
  Kind kind;
  int bytes;
  DType carrier;  ///< The type that holds such a value in a register.
};

inline constexpr std::array<DTypeInfo, 13> kDTypes{{
    {DType::Bool, "bool", "bool", Kind::Bool, 1, DType::Bool},
    {DType::I8, "i8", "int8", Kind::Signed, 1, DType::I32},
    {DType::I16, "i16", "int16", Kind::Signed, 2, DType::I32},
    {DType::I32, "i32", "int32", Kind::Signed, 4, DType::I32},
    {DType::I64, "i64", "int64", Kind::Signed, 8, DType::I64},
    {DType::U8, "u8", "uint8", Kind::Unsigned, 1, DType::U32},
    {DType::U16, "u16", "uint16", Kind::Unsigned, 2, DType::U32},
    {DType::U32, "u32", "uint32", Kind::Unsigned, 4, DType::U32},
    {DType::U64, "u64", "uint64", Kind::Unsigned, 8, DType::U64},
    {DType::F16, "f16", "float16", Kind::Float, 2, DType::F32},
    {DType::BF16, "bf16", "bfloat16", Kind::Float, 2, DType::F32},
    {DType::F32, "f32", "float32", Kind::Float, 4, DType::F32},
    {DType::F64, "f64", "float64", Kind::Float, 8, DType::F64},
}};

constexpr const DTypeInfo& info(DType dtype) { return kDTypes[static_cast<size_t>(dtype)]; }
constexpr std::string_view name_of(DType dtype) { return info(dtype).name; }
constexpr int bytes_of(DType dtype) { return info(dtype).bytes; }
constexpr DType carrier_of(DType dtype) { return info(dtype).carrier; }
constexpr bool is_float(DType dtype) { return info(dtype).kind == Kind::Float; }
constexpr bool is_signed(DType dtype) { return info(dtype).kind == Kind::Signed; }
constexpr bool is_unsigned(DType dtype) { return info(dtype).kind == Kind::Unsigned; }
constexpr bool is_integer(DType dtype) { return is_signed(dtype) || is_unsigned(dtype); }
constexpr bool is_half(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }

}  // namespace tjit
