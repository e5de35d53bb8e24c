#include "core/library/resize.hpp"

#include <numeric>

namespace tjit::library {
namespace {

/// Where the elements of a resized axis lie on the old one: element `i` is at `(i * step + start) / divisor`.
struct Sampling {
  int64_t count;
  int64_t step;
  int64_t start;
  int64_t divisor;

  Index numerator(const Index& i) const { return i * step + start; }
};

Sampling sampling_of(std::string_view mode, int64_t from, int64_t to, bool aligns_corners) {
  if (aligns_corners) return {to, from - 1, 0, std::max<int64_t>(to - 1, 1)};
  const int64_t common = std::gcd(from, to);
  const int64_t step = from / common;
  const int64_t divisor = to / common;
  if (mode == "nearest") return {to, step, 0, divisor};
  // The centres of the elements line up; 'nearest-exact' then rounds instead of interpolating.
  return {to, 2 * step, mode == "nearest-exact" ? step : step - divisor, 2 * divisor};
}

/// The old element `offset` places after the one at or before each sample. The edges repeat.
Tensor neighbour(Tensor x, int axis, const Sampling& sampling, int offset) {
  return view_along(x, axis, sampling.count, [&](const Index& i) {
    return min(max(sampling.numerator(i) / sampling.divisor + offset, 0), x.extent(axis) - 1);
  });
}

/// Keys's cubic kernel, with PyTorch's parameter, at a distance that is up to 1 if `is_near` and else from 1 to 2.
Tensor cubic_weight(Tensor distance, bool is_near) {
  constexpr double kA = -0.75;
  if (is_near) return ((kA + 2) * distance - (kA + 3)) * distance * distance + 1;
  return ((kA * distance - 5 * kA) * distance + 8 * kA) * distance - 4 * kA;
}

Tensor interpolated(Tensor x, int axis, const Sampling& sampling, bool is_cubic) {
  const Index rest = sampling.numerator(Index::variable(0, sampling.count)) % sampling.divisor;
  const Tensor past =
      cast(tabulated(x.graph(), {sampling.count}, rest), x.dtype()) / static_cast<double>(sampling.divisor);
  const auto term = [&](int offset, Tensor weight) {
    const Tensor element = neighbour(x, axis, sampling, offset);
    return element * spread(weight, element.shape(), {axis});
  };
  const Tensor ahead = 1 - past;
  const Tensor first = term(0, is_cubic ? cubic_weight(past, true) : ahead);
  const Tensor near = first + term(1, is_cubic ? cubic_weight(ahead, true) : past);
  if (!is_cubic) return near;
  const Tensor three = near + term(-1, cubic_weight(past + 1, false));
  return three + term(2, cubic_weight(ahead + 1, false));
}

}  // namespace

Value resize(Call& call) {
  Tensor x = call.tensor_with_axes("x", 3);
  const std::string mode =
      call.choice("mode", {"nearest", "nearest-exact", "linear", "bilinear", "trilinear", "cubic", "bicubic"});
  const bool is_nearest = mode.starts_with("nearest");
  const bool aligns_corners = call.flag("align_corners");
  if (is_nearest && aligns_corners) call.reject("align_corners", "False for the nearest element");
  Shape sizes = call.shape("size");
  if (sizes.size() == 1) sizes.resize(x.rank() - 2, sizes[0]);
  if (std::ssize(sizes) != x.rank() - 2)
    call.reject("size", "one length for each spatial axis of " + to_string(x.type()));

  const DType dtype = is_nearest ? x.dtype() : float_dtype(x.dtype());
  if (!is_nearest) x = cast(x, carrier_of(dtype));
  for (int axis = x.rank() - 1; axis >= 2; --axis) {
    const int64_t from = x.extent(axis);
    const int64_t to = sizes[axis - 2];
    if (from == to) continue;
    if (from == 0 || to == 0 || !fits(Integer{from} * to * 4, DType::I64)) {
      fail("cannot resize an axis of length {} to {}", from, to);
    }
    const Sampling sampling = sampling_of(mode, from, to, aligns_corners);
    if (!is_nearest) {
      x = interpolated(x, axis, sampling, mode.ends_with("cubic"));
    } else if (to % from == 0) {
      // As a repetition its gradient is a sum, and no scatter.
      x = with_merged_axes(with_new_axis(x, axis + 1, to / from), axis);
    } else {
      x = neighbour(x, axis, sampling, 0);
    }
  }
  return cast(x, dtype);
}

}  // namespace tjit::library
