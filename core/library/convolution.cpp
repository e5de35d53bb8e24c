#include "core/library/convolution.hpp"

#include <algorithm>

#include "core/support/math.hpp"

namespace tjit::library {
namespace {

enum Label : int { kBatch, kGroup, kChannel, kFilter, kPlace = 100, kTap = 200, kPhase = 300 };

/// The labels of a convolution's contractions. With one group there is no axis for groups.
class Labels {
 public:
  Labels(const Window& window, int64_t groups) : rank_(static_cast<int>(window.size())), groups_(groups) {}

  /// Each label from kPlace on stands for one on each spatial axis.
  Axes operator()(std::initializer_list<int> written) const {
    Axes labels;
    for (const int label : written) {
      if (label != kGroup || groups_ > 1) labels = joined(labels, axes_from(label, label < kPlace ? 1 : rank_));
    }
    return labels;
  }

  /// With an axis split into the groups and what each has.
  Tensor split(Tensor x, int axis) const { return groups_ == 1 ? x : with_split_axis(x, axis, groups_); }

  /// The reverse of `split`.
  Tensor merge(Tensor x, int axis) const { return groups_ == 1 ? x : with_merged_axes(x, axis); }

 private:
  int rank_;
  int64_t groups_;
};

/// A view in which the last `rank` axes of `x` give way to those in `trailing`. `source` gets their variables.
Tensor with_trailing_axes(Tensor x, size_t rank, const Shape& trailing,
                          const std::function<Index(size_t axis, const Indices& at, Region& region)>& source) {
  const Shape leading(x.shape().begin(), x.shape().end() - static_cast<ptrdiff_t>(rank));
  const Indices at = axis_variables(trailing, static_cast<int>(leading.size()));
  Indices indices = axis_variables(leading);
  Region region;
  for (size_t axis = 0; axis < rank; ++axis) indices.push_back(source(axis, at, region));
  return view(x, joined(leading, trailing), indices, region);
}

Tensor weight_gradient(Tensor image, Tensor features, const Window& window, int64_t groups) {
  const Labels labels(window, groups);
  const Tensor patches = windows_of(labels.split(image, 1), window);
  const Tensor result =
      contracted(labels.split(features, 1), labels({kBatch, kGroup, kFilter, kPlace}), patches,
                 labels({kBatch, kGroup, kChannel, kPlace, kTap}), labels({kGroup, kFilter, kChannel, kTap}));
  return labels.merge(result, 0);
}

/// The image positions along an axis that leave the same remainder by the stride are a phase. Each phase gets its own
/// few taps from neighbouring places, so a strided transpose is a plain convolution that multiplies no gaps.
struct Phases {
  explicit Phases(const WindowAxis& axis)
      : first(axis.before / axis.stride),
        places(std::max<int64_t>(floor_div(axis.length - 1 + axis.before, axis.stride) - first + 1, 0)),
        taps(axis.stride == 1 ? axis.taps : ceil_div(axis.span(), axis.stride)),
        dilation(axis.stride == 1 ? axis.dilation : 1) {}

  int64_t first;  ///< The first place that reaches the image.
  int64_t places;
  int64_t taps;
  int64_t dilation;
};

Tensor overlap_sum(Tensor features, Tensor weight, const Window& window, int64_t groups) {
  const Labels labels(window, groups);
  const size_t rank = window.size();
  const std::vector<Phases> phases(window.begin(), window.end());
  const bool is_strided = std::ranges::any_of(window, [](const WindowAxis& axis) { return axis.stride > 1; });
  const Shape strides = is_strided ? sizes_of(window, &WindowAxis::stride) : Shape{};
  Shape places;
  Shape taps;
  for (const Phases& phase : phases) {
    places.push_back(phase.places);
    taps.push_back(phase.taps);
  }

  // Both operands run through the taps backwards, so that the features are read forwards.
  const auto tap = [&](size_t axis, const Indices& at) { return taps[axis] - 1 - at[at.size() - rank + axis]; };
  const Tensor patches = with_trailing_axes(
      labels.split(features, 1), rank, joined(places, taps), [&](size_t axis, const Indices& at, Region&) {
        return at[axis] + phases[axis].first - tap(axis, at) * phases[axis].dilation;
      });
  const Tensor kernels = with_trailing_axes(labels.split(weight, 0), rank, joined(strides, taps),
                                            [&](size_t axis, const Indices& at, Region& region) {
                                              if (window[axis].stride == 1) return tap(axis, at);
                                              const Index offset = at[axis] + tap(axis, at) * window[axis].stride;
                                              region.require(-(offset % window[axis].dilation));
                                              return offset / window[axis].dilation;
                                            });

  const Axes phase_labels = is_strided ? labels({kPhase}) : Axes{};
  const Tensor sums = contracted(patches, labels({kBatch, kGroup, kFilter, kPlace, kTap}), kernels,
                                 joined(joined(labels({kGroup, kFilter, kChannel}), phase_labels), labels({kTap})),
                                 joined(joined(labels({kBatch, kGroup, kChannel}), phase_labels), labels({kPlace})));
  if (!is_strided) return labels.merge(sums, 1);
  const auto interleaved = [&](size_t axis, const Indices& at, Region&) {
    const size_t spatial = axis % rank;
    const Index position = at[spatial] + window[spatial].before;
    return axis < rank ? position % strides[spatial] : position / strides[spatial] - phases[spatial].first;
  };
  return labels.merge(with_trailing_axes(sums, 2 * rank, sizes_of(window, &WindowAxis::length), interleaved), 1);
}

}  // namespace

Shape sizes_of(const Window& window, int64_t WindowAxis::*field) {
  Shape sizes;
  for (const WindowAxis& axis : window) sizes.push_back(axis.*field);
  return sizes;
}

Tensor windows_of(Tensor image, const Window& window) {
  const Shape trailing = joined(sizes_of(window, &WindowAxis::places), sizes_of(window, &WindowAxis::taps));
  return with_trailing_axes(image, window.size(), trailing, [&](size_t axis, const Indices& at, Region&) {
    return at[axis] * window[axis].stride + at[window.size() + axis] * window[axis].dilation - window[axis].before;
  });
}

Tensor convolution(Tensor image, Tensor weight, const Window& window, int64_t groups) {
  const Labels labels(window, groups);
  const Tensor sums = contracted(windows_of(labels.split(image, 1), window),
                                 labels({kBatch, kGroup, kChannel, kPlace, kTap}), labels.split(weight, 0),
                                 labels({kGroup, kFilter, kChannel, kTap}), labels({kBatch, kGroup, kFilter, kPlace}));
  // Left to itself, the gradient would store one for every tap of every window.
  return with_gradient(labels.merge(sums, 1), {image, weight}, [=](Tensor y, Tensor g, int which) {
    return which == 0 ? transposed_convolution(g, y.operand(2), window, groups)
                      : weight_gradient(y.operand(1), g, window, groups);
  });
}

Tensor transposed_convolution(Tensor features, Tensor weight, const Window& window, int64_t groups) {
  return with_gradient(overlap_sum(features, weight, window, groups), {features, weight},
                       [=](Tensor y, Tensor g, int which) {
                         return which == 0 ? convolution(g, y.operand(2), window, groups)
                                           : weight_gradient(g, y.operand(1), window, groups);
                       });
}

}  // namespace tjit::library
