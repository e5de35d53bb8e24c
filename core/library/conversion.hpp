#pragma once

// The conversions from values to what compositions work with.

#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "core/graph/formula.hpp"
#include "core/library/library.hpp"
#include "core/library/promotion.hpp"

namespace tjit::library {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// All in their common dtype.
std::vector<Tensor> promote(Context& context, const std::vector<Value>& operands);
/// The shape to which all of them broadcast, or an error with their types.
Shape common_shape(const std::vector<Tensor>& tensors);
/// `broadcast_to`, with an error that names `what`.
Tensor broadcast_checked(Tensor x, const Shape& shape, std::string_view what);

/// The value of a plain integer or bool.
std::optional<Integer> integer_of(const Value& value);
/// The value of a plain number.
double number_of(const Value& value);
bool fits(Integer number, DType dtype);
/// A plain number in a dtype. An integer that does not fit is an error.
Scalar to_scalar(const Value& number, DType dtype);
Value plain_number(Scalar scalar);

/// The value with each tensor read at compile time, and tensors and ranges turned into numbers and tuples.
Value to_plain(Context& context, const Value& value);
/// The items of a tuple, a list or a range, the slices along a tensor's first axis, or a group's numbered children.
std::vector<Value> items_of(const Value& value);
/// How many those are.
int64_t count_items(const Value& value);

/// The numbers from `start` towards `stop`, which is left out. Each of the three fits in i64, and `step` is not 0.
Progression progression(Integer start, Integer stop, Integer step);
/// A length that was computed without overflow, or an error if it is too large for any tensor.
int64_t checked_extent(Integer extent);
/// An axis, counted from the end if negative, as a number from 0.
int checked_axis(int64_t axis, int rank);
/// Fails if there are too many axes.
void check_rank(size_t rank);

}  // namespace tjit::library
