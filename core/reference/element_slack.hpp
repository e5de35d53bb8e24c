#pragma once

#include <array>
#include <cmath>

#include "core/reference/slack.hpp"

namespace tjit {

/// Of a float dtype.
struct Precision {
  double epsilon;   ///< The gap above 1.
  double smallest;  ///< The least positive number.
  double largest;   ///< The greatest finite number.

  explicit Precision(DType dtype)
      : epsilon(Scalar{dtype, Scalar::from_int(dtype, 1).bits + 1}.as_double() - 1),
        smallest(Scalar{dtype, 1}.as_double()),
        largest(Scalar{dtype, Scalar::highest(dtype).bits - 1}.as_double()) {}

  /// At least the gap between neighbouring values there.
  double ulp(double value) const { return epsilon * std::abs(value) + 2 * smallest; }
  /// Of a sum in any order, as a share of its terms' magnitudes: 1e-5 for f32.
  double drift() const { return kDriftInEpsilons * epsilon; }

 private:
  static constexpr double kDriftInEpsilons = 84;
};

/// One element of a Map's operands.
struct Point {
  std::array<Scalar, 3> values;
  std::array<double, 3> slack{};
  size_t arity = 0;

  double at(size_t operand) const { return values[operand].as_double(); }
};

/// How far from `result`, which is the operation at that point, a correct backend may be.
double slack_of_element(ScalarOp op, Scalar result, const Point& point, const Precision& precision);

}  // namespace tjit
