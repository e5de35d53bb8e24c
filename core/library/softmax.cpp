#include "core/library/softmax.hpp"

namespace tjit::library {
namespace {

/// A reduction, repeated along the axes that it is over.
Tensor across(Reduction reduction, Tensor x, const Axes& axes) {
  return unreduced(reduced(reduction, x, axes), x.shape(), axes);
}

}  // namespace

Tensor softmax_over(Tensor x, const Axes& axes) {
  if (x.size() == 0) return x;
  const Tensor weights = exponential(x - across(Reduction::Max, x, axes));
  return with_gradient(weights / across(Reduction::Sum, weights, axes), {x},
                       [axes](Tensor y, Tensor g, int) { return y * (g - across(Reduction::Sum, g * y, axes)); });
}

Tensor log_softmax_over(Tensor x, const Axes& axes) {
  if (x.size() == 0) return x;
  const Tensor lowered = x - across(Reduction::Max, x, axes);
  const Tensor total = logarithm(reduced(Reduction::Sum, exponential(lowered), axes));
  return with_gradient(lowered - unreduced(total, x.shape(), axes), {x}, [axes](Tensor y, Tensor g, int) {
    return g - exponential(y) * across(Reduction::Sum, g, axes);
  });
}

}  // namespace tjit::library
