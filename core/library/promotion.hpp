#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "core/library/value.hpp"

namespace tjit::library {

/// The dtype that a value has as an array: bool, i64 or f32 for a plain number. Fails for what is no array.
DType own_dtype(const Value& value);
/// The dtype in which these operands meet. A plain number takes a tensor's dtype if that is of its kind or higher.
DType common_dtype(const std::vector<Value>& operands);
/// The dtype of a float function's result.
constexpr DType float_dtype(DType dtype) { return is_float(dtype) ? dtype : DType::F32; }
/// By its short or its long name.
std::optional<DType> find_dtype(std::string_view name);

}  // namespace tjit::library
