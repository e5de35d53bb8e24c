#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/tensor/host_tensor.hpp"

namespace tjit {

/// In a type that is wide enough for every 64-bit integer.
long double exact_value(const Scalar& value);

/// A summary shows a larger tensor only by a few elements at each end of each axis.
inline constexpr int64_t kLargestShownWhole = 1000;
inline constexpr int64_t kShownAtEachEnd = 3;
/// The values as NumPy prints them, with no line break at the end.
std::string summary_of(const HostTensor& tensor);

/// Elements agree if |actual - expected| <= absolute + relative * |expected|.
struct Tolerance {
  double relative = 0;
  double absolute = 0;

  /// Nothing is near an infinity or a NaN.
  double at(double expected) const;
};

/// 1e-4 and 1e-6 for f32, wider for 16-bit floats, narrower for f64, and none for integers.
Tolerance default_tolerance(DType dtype);

struct Difference {
  int64_t count = 0;
  int64_t worst = 0;  ///< The position of the element that is furthest beyond what it is allowed.
};

/// Between tensors of one shape, whose elements may each differ by `allowed(position)`. NaN equals NaN.
std::optional<Difference> find_difference(const HostTensor& actual, const HostTensor& expected,
                                          const std::function<double(int64_t)>& allowed);
/// "the worst, at [2, 5], is 1.5 where 1.25 was expected"
std::string worst_element(const HostTensor& actual, const HostTensor& expected, int64_t position);
/// Of the element at a row-major position.
Shape index_of(int64_t position, const Shape& shape);

/// Nothing if the tensors agree, or else a sentence with the shapes, or with the count and the worst element. The
/// dtypes may differ. NaN equals NaN, and integers are compared exactly.
std::optional<std::string> difference_between(const HostTensor& actual, const HostTensor& expected,
                                              Tolerance tolerance);

}  // namespace tjit
