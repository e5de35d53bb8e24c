#include "core/reference/element_slack.hpp"

#include <algorithm>

namespace tjit {
namespace {

/// The 4 ulp that a math function may be off, and room for the reference's own error.
constexpr double kMathUlps = 6;

/// The slack that covers `other` as well as `value`.
double distance(Scalar value, Scalar other) {
  if (value == other) return 0;
  const double a = value.as_double();
  const double b = other.as_double();
  if (!is_float(value.dtype)) return kUnknown;
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) && std::isnan(b) ? 0 : kUnknown;
  return std::max(std::abs(a - b), kEitherSign);
}

/// How far the result moves as the operands go to the ends of their ranges, and to the zeros within them.
double spread_over_corners(ScalarOp op, Scalar result, Point point, size_t operand = 0) {
  if (operand == point.arity) return distance(result, evaluate(op, result.dtype, {point.values.data(), point.arity}));
  const double slack = point.slack[operand];
  const double middle = point.at(operand);
  // A greatest element has the slack of all its rivals, and only a zero can be of either sign.
  const bool is_exact = slack == 0 || (slack == kEitherSign && middle != 0);
  if (is_exact) return spread_over_corners(op, result, point, operand + 1);

  double spread = 0;
  for (const double corner : {middle - slack, middle + slack, 0.0, -0.0}) {
    if (corner == 0 ? std::abs(middle) > slack : slack == kEitherSign) continue;
    point.values[operand] = Scalar::from_double(point.values[operand].dtype, corner);
    spread = std::max(spread, spread_over_corners(op, result, point, operand + 1));
  }
  return spread;
}

/// What the operands' slack does to the result. The cases are the operations whose extremes are not at corners.
double spread_of(ScalarOp op, Scalar result, const Point& point) {
  if (op == ScalarOp::Select) {
    if (point.slack[0] == 0) return point.slack[point.values[0].bits != 0 ? 1 : 2];
    return distance(point.values[1], point.values[2]) + std::max(point.slack[1], point.slack[2]);
  }
  const double total = point.slack[0] + point.slack[1] + point.slack[2];
  if (total == kUnknown) return kUnknown;
  if (op == ScalarOp::Bitcast) return total > 0 || std::isnan(point.at(0)) ? kUnknown : 0;
  if (total == 0) return 0;
  if (std::ranges::max(point.slack) > kEitherSign) {
    switch (op) {
      case ScalarOp::Sin:
      case ScalarOp::Cos: return total;
      case ScalarOp::Tan:
      case ScalarOp::Fmod: return kUnknown;
      case ScalarOp::Eq:
      case ScalarOp::Ne: return std::abs(point.at(0) - point.at(1)) > 2 * total ? 0 : kUnknown;
      default: break;
    }
  }
  return spread_over_corners(op, result, point);
}

}  // namespace

double slack_of_element(ScalarOp op, Scalar result, const Point& point, const Precision& precision) {
  const double spread = spread_of(op, result, point);
  if (!is_float(result.dtype) || op == ScalarOp::Select) return spread;

  const double value = result.as_double();
  const bool may_fuse = op == ScalarOp::Mul && !is_half(result.dtype);
  if (!std::isfinite(value)) {
    // A product that overflows on its own need not when it is fused.
    return may_fuse && std::isfinite(point.at(0)) && std::isfinite(point.at(1)) ? kUnknown : spread;
  }
  if (info(op).rounding == Rounding::Approximate) return spread + kMathUlps * precision.ulp(std::abs(value) + spread);
  if (spread > kEitherSign || (may_fuse && std::fma(point.at(0), point.at(1), -value) != 0)) {
    return spread + precision.ulp(value);
  }
  return (op == ScalarOp::Max || op == ScalarOp::Min) && value == 0 ? kEitherSign : spread;
}

}  // namespace tjit
