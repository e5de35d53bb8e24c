#include "core/library/promotion.hpp"

#include <algorithm>
#include <array>

#include "core/support/error.hpp"

namespace tjit::library {
namespace {

DType signed_dtype(int bytes) {
  const auto matches = [&](const DTypeInfo& row) { return row.kind == Kind::Signed && row.bytes == bytes; };
  return std::ranges::find_if(kDTypes, matches)->dtype;
}

/// Bool, then integers, then floats.
int level_of(DType dtype) { return is_float(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

DType promoted(DType a, DType b) {
  if (level_of(a) != level_of(b)) return level_of(a) > level_of(b) ? a : b;
  if (a != b && is_half(a) && is_half(b)) return DType::F32;
  if (info(a).kind == info(b).kind) return bytes_of(a) > bytes_of(b) ? a : b;
  const int bytes = std::max(bytes_of(is_signed(a) ? a : b), 2 * bytes_of(is_signed(a) ? b : a));
  return bytes > 8 ? DType::F64 : signed_dtype(bytes);
}

}  // namespace

DType own_dtype(const Value& value) {
  if (const auto* tensor = value.as<Tensor>()) return tensor->dtype();
  if (const auto* sequence = value.as<Sequence>()) return common_dtype(sequence->items());
  if (value.is<bool>()) return DType::Bool;
  if (value.is<Integer>() || value.is<Progression>()) return DType::I64;
  if (value.is<double>()) return DType::F32;
  fail("expected a tensor or a number, but got {}{}", to_string(value),
       value.is<Group>() ? "; pick one of them, or use map" : "");
}

DType common_dtype(const std::vector<Value>& operands) {
  if (operands.empty()) return DType::F32;
  // Each kind is promoted apart, so that the order of the operands does not matter.
  std::array<std::optional<DType>, 3> by_level;
  DType plain = DType::Bool;
  for (const Value& operand : operands) {
    const DType dtype = own_dtype(operand);
    if (operand.is_number()) {
      plain = promoted(plain, dtype);
    } else {
      std::optional<DType>& known = by_level[level_of(dtype)];
      known = promoted(known.value_or(dtype), dtype);
    }
  }
  const DType typed = by_level[2].value_or(by_level[1].value_or(DType::Bool));
  return level_of(plain) > level_of(typed) ? plain : typed;
}

std::optional<DType> find_dtype(std::string_view name) {
  for (const DTypeInfo& row : kDTypes) {
    if (name == row.name || name == row.long_name) return row.dtype;
  }
  return std::nullopt;
}

}  // namespace tjit::library
