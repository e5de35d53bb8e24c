#include <algorithm>
#include <array>

#include "core/library/builtin.hpp"
#include "core/library/convolution.hpp"
#include "core/library/resize.hpp"
#include "core/support/math.hpp"

namespace tjit::library {
namespace {

constexpr int kMaxSpatialAxes = 3;
/// Keeps every product of two settings inside 64 bits.
constexpr int64_t kMaxSetting = INT32_MAX;

/// A setting that is one number, or one for each spatial axis.
Shape per_axis(Call& call, std::string_view parameter, size_t rank, int64_t least) {
  Shape values = call.integers(parameter, least);
  if (values.size() == 1) values.resize(rank, values[0]);
  if (values.size() != rank)
    call.reject(parameter, fmt::format("one number, or one for each of {} spatial axes", rank));
  if (std::ranges::max(values) > kMaxSetting) call.reject(parameter, "less than 2^31");
  return values;
}

void read_padding(Call& call, Window& window) {
  if (call["padding"].is<std::string>()) {
    if (call.choice("padding", {"same", "valid"}) == "valid") return;
    for (WindowAxis& axis : window) {
      const int64_t covered = (ceil_div(axis.length, axis.stride) - 1) * axis.stride + axis.span();
      const int64_t total = std::max<int64_t>(covered - axis.length, 0);
      axis.before = total / 2;
      axis.after = total - axis.before;
    }
    return;
  }
  constexpr std::string_view kExpected = "a number from 0, or a number or (before, after) pair for each spatial axis";
  const Value written = call.plain("padding");
  std::vector<Value> entries = written.is<Sequence>() ? items_of(written) : std::vector{written};
  if (window.size() == 1 && entries.size() == 2) entries = {written};
  if (entries.size() == 1) entries = std::vector(window.size(), entries[0]);
  if (entries.size() != window.size()) call.reject("padding", kExpected);
  for (size_t i = 0; i < window.size(); ++i) {
    const std::vector<Value> pair = entries[i].is<Sequence>() ? items_of(entries[i]) : std::vector(2, entries[i]);
    if (pair.size() != 2) call.reject("padding", kExpected);
    window[i].before = to_integer(call.context(), pair[0], call.describe("padding"));
    window[i].after = to_integer(call.context(), pair[1], call.describe("padding"));
    const auto [least, most] = std::minmax(window[i].before, window[i].after);
    if (least < 0 || most > kMaxSetting) call.reject("padding", kExpected);
  }
}

/// The call's window over the last axes of `x`, with its places not yet counted.
Window read_window(Call& call, Tensor x, const Shape& taps, const Shape& strides) {
  const Shape dilations = per_axis(call, "dilation", taps.size(), 1);
  Window window;
  for (size_t i = 0; i < taps.size(); ++i) {
    if (taps[i] < 1 || taps[i] > kMaxSetting) fail("{} cannot have a window of {}", call.name(), to_string(taps));
    window.push_back({x.shape()[x.rank() - taps.size() + i], taps[i], strides[i], dilations[i]});
  }
  read_padding(call, window);
  return window;
}

void count_places(Call& call, Tensor x, Window& window, bool rounds_up) {
  for (WindowAxis& axis : window) {
    const int64_t room = axis.before + axis.length + axis.after - axis.span();
    axis.places = (rounds_up ? ceil_div(room, axis.stride) : floor_div(room, axis.stride)) + 1;
    // Rounding up adds no window that starts after the image.
    if (rounds_up && (axis.places - 1) * axis.stride >= axis.before + axis.length) --axis.places;
    if (axis.places < 1) {
      fail("the window of {} spans {}, which is more than an axis of {} and its padding", call.name(), axis.span(),
           to_string(x.type()));
    }
  }
}

/// The input is the features, and the image is as long as the windows reach.
void count_lengths(Call& call, Window& window) {
  if (call["padding"].is<std::string>()) call.reject("padding", "numbers");
  const Shape extra = per_axis(call, "output_padding", window.size(), 0);
  for (size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    axis.places = axis.length;
    axis.length =
        checked_extent(Integer{axis.places - 1} * axis.stride + axis.span() + extra[i] - axis.before - axis.after);
    if (axis.length < 1) call.reject("padding", "less than the whole result");
  }
}

template <bool kIsTransposed>
Value conv(Call& call) {
  const DType dtype = common_dtype(call.given({"x", "weight", "bias"}));
  const Tensor input = call.tensor("x");
  const Tensor weight = call.tensor("weight");
  const int spatial = weight.rank() - 2;
  if (spatial < 1 || spatial > kMaxSpatialAxes)
    call.reject("weight", "a tensor with two axes of channels and 1 to 3 spatial axes");
  const bool has_batch = input.rank() == weight.rank();
  if (!has_batch && input.rank() != weight.rank() - 1) {
    call.reject("x", "a tensor with as many axes as the weight " + to_string(weight.type()));
  }
  const Tensor x = has_batch ? input : with_new_axis(input, 0);
  const int64_t groups = call.integer("groups", 1);
  const Integer channels = kIsTransposed ? weight.extent(0) : Integer{weight.extent(1)} * groups;
  if (x.extent(1) != channels || weight.extent(0) % groups != 0) {
    fail("the channels of {} do not match the weight {} with groups={}", to_string(input.type()),
         to_string(weight.type()), groups);
  }

  const Shape taps(weight.shape().begin() + 2, weight.shape().end());
  Window window = read_window(call, x, taps, per_axis(call, "stride", spatial, 1));
  kIsTransposed ? count_lengths(call, window) : count_places(call, input, window, false);
  const auto working = [&](Tensor operand) { return widened(cast(operand, dtype)); };
  Tensor y = (kIsTransposed ? transposed_convolution : convolution)(working(x), working(weight), window, groups);
  if (call.has("bias")) {
    const Tensor bias = working(call.tensor("bias", dtype));
    if (bias.shape() != Shape{y.extent(1)}) call.reject("bias", fmt::format("a vector of {} elements", y.extent(1)));
    y = y + spread(bias, y.shape(), {1});
  }
  return cast(has_batch ? y : reshaped(y, Shape(y.shape().begin() + 1, y.shape().end())), dtype);
}

Window pooling_window(Call& call, Tensor x) {
  // A size for each spatial axis shows whether there is an axis for the batch.
  const size_t sizes = call.integers("size").size();
  const size_t rank = sizes > 1 && static_cast<int>(sizes) == x.rank() - 1 ? sizes : x.rank() - 2;
  if (rank > kMaxSpatialAxes) call.reject("x", "a tensor with a batch, channels and 1 to 3 spatial axes");
  const Shape taps = per_axis(call, "size", rank, 1);
  Window window = read_window(call, x, taps, call.has("stride") ? per_axis(call, "stride", rank, 1) : taps);
  count_places(call, x, window, call.flag("ceil_mode"));
  return window;
}

/// How many taps lie before the image, for the place that is variable `id`.
Index taps_before_image(const WindowAxis& axis, int id) {
  return max(-((Index::variable(id, axis.places) * axis.stride - axis.before) / axis.dilation), 0);
}

/// For each window, the row-major number of its first tap that is not before the image.
Tensor first_taps(Tensor peaks, const Window& window) {
  Indices first;
  int id = peaks.rank() - static_cast<int>(window.size());
  for (const WindowAxis& axis : window) first.push_back(taps_before_image(axis, id++));
  return tabulated(peaks.graph(), peaks.shape(), flatten(first, sizes_of(window, &WindowAxis::taps)));
}

Value max_pool(Call& call) {
  const Tensor x = call.tensor_with_axes("x", 3);
  const Window window = pooling_window(call, x);
  Tensor patches = windows_of(x, window);
  const Region& inside = patches.node().as<op::View>()->region;
  if (!inside.is_everywhere()) {
    const Tensor lowest = x.sibling(call.graph().constant(Scalar::lowest(x.dtype()), patches.shape()));
    patches = where(region_mask(call.graph(), patches.shape(), inside), patches, lowest);
  }
  const Axes taps = axes_from(x.rank(), patches.rank() - x.rank());
  const Tensor peaks = reduced(Reduction::Max, patches, taps);

  // The whole gradient goes to the first of the greatest, where max would share it. Padding ties with -inf,
  // but never wins.
  const Shape tap_counts = picked(patches.shape(), taps);
  const Tensor rows = reshaped(patches, joined(peaks.shape(), {element_count(tap_counts)}));
  const Tensor greatest = reduced(Reduction::ArgMax, rows, {x.rank()});
  const Tensor winner = maximum(greatest, cast(first_taps(peaks, window), greatest.dtype()));
  const Tensor tap =
      tabulated(call.graph(), patches.shape(), flatten(axis_variables(tap_counts, x.rank()), tap_counts));
  const Tensor wins = equal(cast(tap, winner.dtype()), unreduced(winner, patches.shape(), taps));
  return with_gradient_of(peaks, reduced(Reduction::Sum, where(wins, patches, 0), taps));
}

/// For each place, how many of its taps are in the image, or in the padding too.
Tensor counted_taps(Graph& graph, const Window& window, bool counts_padding, DType dtype) {
  const Shape places = sizes_of(window, &WindowAxis::places);
  Tensor product = filled(graph, {dtype, places}, 1);
  for (int i = 0; i < std::ssize(window); ++i) {
    const WindowAxis& axis = window[i];
    const Index start = Index::variable(i, axis.places) * axis.stride - axis.before;
    const int64_t last = axis.length - 1 + (counts_padding ? axis.after : 0);
    const Index skipped = counts_padding ? 0 : taps_before_image(axis, i);
    const Index count = min((last - start) / axis.dilation + 1, axis.taps) - skipped;
    product = product * cast(tabulated(graph, places, max(count, 0)), dtype);
  }
  return product;
}

Value avg_pool(Call& call) {
  const Tensor input = call.tensor_with_axes("x", 3);
  const DType dtype = float_dtype(input.dtype());
  const Tensor x = cast(input, carrier_of(dtype));
  const Window window = pooling_window(call, input);
  const Tensor sums =
      reduced(Reduction::Sum, windows_of(x, window), axes_from(x.rank(), static_cast<int>(window.size())));
  return cast(sums / counted_taps(call.graph(), window, call.flag("count_include_pad"), x.dtype()), dtype);
}

constexpr auto kRows = std::to_array<Builtin>({
    {"conv(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)",
     "Convolution with a weight `[out, in / groups, ...]`", conv<false>},
    {"conv_transpose(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1, output_padding=0)",
     "Its transpose, with a weight `[in, out / groups, ...]`", conv<true>},
    {"max_pool(x, size, stride=None, padding=0, ceil_mode=False, dilation=1)",
     "The greatest in each window; the stride defaults to the size", max_pool},
    {"avg_pool(x, size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, dilation=1)",
     "The mean of each window", avg_pool},
    {"resize(x, size, mode='nearest', align_corners=False)",
     "Resamples: 'nearest', 'nearest-exact', 'linear' or 'cubic'", resize},
});

}  // namespace

Builtins window_functions() { return kRows; }

}  // namespace tjit::library
