#pragma once

#include <optional>

#include "core/library/library.hpp"

namespace tjit::library {

/// An operator on values that are not arrays, with Python's meaning and precision: on two plain numbers, on tuples and
/// lists that are joined, repeated or compared, and on strings and dtypes. Gives nothing for other operands.
/// Division by zero is as for tensors.
std::optional<Value> apply_plain(BinaryOperator op, const Value& left, const Value& right);

}  // namespace tjit::library
