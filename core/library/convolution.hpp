#pragma once

#include <vector>

#include "core/graph/formula.hpp"

namespace tjit::library {

/// How a window moves along one spatial axis: tap `k` of place `o` is at `o * stride + k * dilation - before`.
struct WindowAxis {
  int64_t length;  ///< Of the image.
  int64_t taps;
  int64_t stride;
  int64_t dilation;
  int64_t before;
  int64_t after;
  int64_t places;

  /// From the first tap to the last.
  int64_t span() const { return (taps - 1) * dilation + 1; }
};

using Window = std::vector<WindowAxis>;

/// One field of each axis, such as `&WindowAxis::taps`.
Shape sizes_of(const Window& window, int64_t WindowAxis::*field);
/// `[..., *lengths]` as `[..., *places, *taps]`, with zeros in the padding.
Tensor windows_of(Tensor image, const Window& window);

// An image is `[batch, channels, *lengths]`, features are `[batch, filters, *places]`, and the weight is
// `[filters, channels / groups, *taps]`. All have one float or integer dtype of at least 32 bits.

Tensor convolution(Tensor image, Tensor weight, const Window& window, int64_t groups);
/// The adjoint of `convolution`: it gives an image.
Tensor transposed_convolution(Tensor features, Tensor weight, const Window& window, int64_t groups);

}  // namespace tjit::library
