#include <algorithm>
#include <cmath>

#include "core/graph/formula.hpp"
#include "core/schedule/restructure.hpp"
#include "core/support/math.hpp"

namespace tjit {
namespace {

constexpr int64_t kTaps = 3;
using Matrix = std::vector<std::vector<double>>;

/// The three matrices with which `outputs` results of a filter cost `outputs` + 2 products. They evaluate and
/// interpolate polynomials at a few points and at infinity.
struct Transforms {
  Matrix of_image;
  Matrix of_filter;
  Matrix of_products;

  explicit Transforms(int64_t outputs) : of_products(outputs) {
    // These points keep two of the matrices exact, and err less than whole numbers do.
    const auto points = outputs == 3 ? std::vector{0.0, 1.0, -1.0, 2.0} : std::vector{0.0, 0.75, -0.75, 1.5, -1.5};
    for (const double point : points) {
      double scale = 1;
      for (const double other : points) scale *= other == point ? 1 : point - other;
      of_image.push_back(with_roots(points, point));
      of_filter.push_back({1 / scale, point / scale, point * point / scale});
      for (int64_t power = 0; power < outputs; ++power) of_products[power].push_back(std::pow(point, power));
    }
    of_image.push_back(with_roots(points, INFINITY));
    of_filter.push_back({0, 0, 1});
    for (int64_t power = 0; power < outputs; ++power) of_products[power].push_back(power + 1 == outputs ? 1 : 0);
  }

 private:
  /// The coefficients of the polynomial whose roots are all the points but one, lowest power first.
  static std::vector<double> with_roots(const std::vector<double>& points, double left_out) {
    std::vector<double> coefficients(points.size() + 1);
    coefficients[0] = 1;
    for (const double point : points) {
      for (size_t power = points.size() + 1; point != left_out && power-- > 0;)
        coefficients[power] = (power > 0 ? coefficients[power - 1] : 0) - point * coefficients[power];
    }
    return coefficients;
  }
};

Tensor table_of(Graph& graph, const Matrix& matrix) {
  const Shape shape{std::ssize(matrix), std::ssize(matrix[0])};
  const Index position = flatten(axis_variables(shape), shape);
  Tensor table = filled(graph, {DType::F32, shape}, 0);
  for (int64_t next = 0; next < element_count(shape); ++next)
    table = where(region_mask(graph, shape, Region::where(position - next)), matrix[next / shape[1]][next % shape[1]],
                  table);
  return table;
}

/// A contraction that slides 3 x 3 filters over an image one place at a time, in terms of its labels.
struct Convolution {
  size_t image = 0;  ///< Which operand.
  Axes batch;
  Axes places;
  Axes taps;
  int channel = -1;
  int filter = -1;
};

/// Whether a view reads the same element after a step along either of two axes.
bool slides(const op::View& view, int place, int tap) {
  const auto agrees = [&](const Index& index) {
    return index.is_linear_in(place) && index.is_linear_in(tap) && index.factor_of(place) == index.factor_of(tap);
  };
  return std::ranges::all_of(view.indices, agrees) && std::ranges::all_of(view.region.bounds(), agrees);
}

/// With operand `image` as the windows. The other has a filter's label and the three summed ones: a channel and two
/// taps.
std::optional<Convolution> match(const Graph& graph, const Node& node, const Labelled& form, size_t image) {
  const Node& windows = graph[node.operands[image]];
  const Axes& labels = form.labels[image];
  const Axes& of_weights = form.labels[1 - image];
  const int rank = node.type.rank();
  if (!windows.is<op::View>() || windows.operands.size() > 1 || of_weights.size() != 4 ||
      std::ssize(form.extents) != rank + 3 || std::ssize(labels) != rank + 2)
    return std::nullopt;
  Convolution found{.image = image, .filter = std::ranges::min(of_weights)};
  for (int axis = 0; axis < std::ssize(labels); ++axis) {
    if (labels[axis] >= rank) continue;
    const auto tap = std::ranges::find_if(labels, [&](const int& label) {
      return label >= rank && form.extents[label] == kTaps && form.extents[labels[axis]] > 1 &&
             std::ranges::count(found.taps, label) == 0 &&
             slides(*windows.as<op::View>(), axis, static_cast<int>(&label - labels.data()));
    });
    if (tap != labels.end()) found.taps.push_back(*tap);
    (tap != labels.end() ? found.places : found.batch).push_back(labels[axis]);
  }
  if (found.taps.size() != 2 || std::ranges::count(labels, found.filter) > 0) return std::nullopt;
  found.channel = other_axes(found.taps, rank + 3)[rank];
  return found;
}

/// The side of a tile of results that costs least, or 0 if the direct method does. Costs are in multiply-adds.
int64_t best_tile(const Convolution& conv, const Shape& extents) {
  // Fetching a weight from memory, and the passes that an element of a transform makes through the cache.
  constexpr double kFetch = 14;
  constexpr double kTransform = 28;
  constexpr int64_t kLanes = 16;
  const auto batch = static_cast<double>(element_count(picked(extents, conv.batch)));
  const auto channels = static_cast<double>(extents[conv.channel]);
  const auto filters = static_cast<double>(round_up(extents[conv.filter], kLanes));
  const auto cost = [&](int64_t side, int64_t products, double transform) {
    const double tiles =
        batch * static_cast<double>(ceil_div(extents[conv.places[0]], side) * ceil_div(extents[conv.places[1]], side));
    return static_cast<double>(products) *
           (channels * filters * (tiles + kFetch) + tiles * transform * (channels + filters));
  };
  // Below these, the further kernels cost more than the estimate counts.
  constexpr double kLeastWork = 1 << 24;
  constexpr double kFewestChannels = 16;
  constexpr double kClearGain = 0.85;
  double least = kClearGain * cost(1, kTaps * kTaps, 0);
  if (least <= kLeastWork || channels < kFewestChannels) return 0;
  int64_t best = 0;
  for (const int64_t side : {3, 4}) {
    const double own = cost(side, (side + 2) * (side + 2), kTransform);
    if (own < least) std::tie(least, best) = std::pair(own, side);
  }
  return best;
}

class Winograd {
 public:
  Winograd(Graph& graph, const Node& node, const Labelled& form, const Convolution& conv, int64_t side)
      : graph_(graph), node_(node), form_(form), conv_(conv), side_(side), transforms_(side) {}

  /// The same contraction, which now runs only where the quick result is not finite.
  NodeId rebuilt() const {
    const Tensor image = padded_image();
    const Indices at = axis_variables(form_.extents);
    const Tensor tiles = tiles_of_results(image);
    const Index& row = at[conv_.places[0]];
    const Index& column = at[conv_.places[1]];
    const Index batch = flatten(picked(at, conv_.batch), picked(form_.extents, conv_.batch));
    const Tensor estimate = view(tiles, node_.type.shape,
                                 {batch, row / side_, row % side_, column / side_, column % side_, at[conv_.filter]});

    const Axes& labels = form_.labels[conv_.image];
    const Shape shape = picked(form_.extents, labels);
    Indices of_label(form_.extents.size());
    for (size_t axis = 0; axis < labels.size(); ++axis) of_label[labels[axis]] = axis_variables(shape)[axis];
    const Indices within{batch, row + at[conv_.taps[0]], column + at[conv_.taps[1]], at[conv_.channel]};
    Node node = node_;
    node.operands[conv_.image] = view(image, shape, substitute(within, of_label)).id();
    node.operands.push_back(estimate.id());
    return keep(graph_, std::move(node));
  }

 private:
  enum Label : int { kBatch, kTileRow, kTileColumn, kColumn, kChannel, kFilter, kDown, kAcross, kSummed };

  int64_t tiles_along(int which) const { return ceil_div(form_.extents[conv_.places[which]], side_); }

  /// As [batch, row, column, channel], with zeros around it and up to a whole number of tiles.
  Tensor padded_image() const {
    const Shape batch = picked(form_.extents, conv_.batch);
    const Shape shape{element_count(batch), tiles_along(0) * side_ + 2, tiles_along(1) * side_ + 2,
                      form_.extents[conv_.channel]};
    const Indices at = axis_variables(shape);
    Indices of_label(form_.extents.size());
    for (size_t axis = 0; axis < batch.size(); ++axis) of_label[conv_.batch[axis]] = unflatten(at[0], batch)[axis];
    of_label[conv_.places[0]] = at[1];
    of_label[conv_.places[1]] = at[2];
    of_label[conv_.channel] = at[3];

    const Tensor windows(graph_, node_.operands[conv_.image]);
    const op::View& old = *windows.node().as<op::View>();
    const Indices values = form_.pick(conv_.image, of_label);
    Region region = old.region.substitute(values);
    for (const int which : {0, 1}) region.require(form_.extents[conv_.places[which]] + 1 - at[1 + which]);
    return view(windows.operand(0), shape, substitute(old.indices, values), region);
  }

  /// The overlapping window that each tile reads: [batch, tile row, tile column, row, column, channel].
  Tensor windows_of(Tensor image) const {
    const Shape shape{image.extent(0), tiles_along(0), tiles_along(1), side_ + 2, side_ + 2, image.extent(3)};
    const Indices at = axis_variables(shape);
    return view(image, shape, {at[0], at[1] * side_ + at[3], at[2] * side_ + at[4], at[5]});
  }

  /// Multiplies a matrix into the axis labelled kSummed, which becomes the one labelled `made`.
  Tensor apply(const Matrix& matrix, int made, Tensor x, const Axes& labels, const Axes& result) const {
    return contracted(table_of(graph_, matrix), {made, kSummed}, x, labels, result);
  }

  /// As [batch, tile row, row in the tile, tile column, column in the tile, filter].
  Tensor tiles_of_results(Tensor image) const {
    image = apply(transforms_.of_image, kDown, windows_of(image),
                  {kBatch, kTileRow, kTileColumn, kSummed, kColumn, kChannel},
                  {kBatch, kTileRow, kTileColumn, kDown, kColumn, kChannel});
    const Axes of_image{kDown, kAcross, kBatch, kTileRow, kTileColumn, kChannel};
    image = apply(transforms_.of_image, kAcross, image, {kBatch, kTileRow, kTileColumn, kDown, kSummed, kChannel},
                  of_image);

    Axes written;
    for (const int label : form_.labels[1 - conv_.image]) {
      written.push_back(label == conv_.filter
                            ? kFilter
                            : (label == conv_.channel ? kChannel : (label == conv_.taps[0] ? kSummed : kColumn)));
    }
    const Axes of_filters{kDown, kAcross, kChannel, kFilter};
    Tensor filters = apply(transforms_.of_filter, kDown, {graph_, node_.operands[1 - conv_.image]}, written,
                           {kDown, kColumn, kChannel, kFilter});
    filters = apply(transforms_.of_filter, kAcross, filters, {kDown, kSummed, kChannel, kFilter}, of_filters);

    Tensor sums =
        contracted(image, of_image, filters, of_filters, {kDown, kAcross, kBatch, kTileRow, kTileColumn, kFilter});
    sums = apply(transforms_.of_products, kDown, sums, {kSummed, kAcross, kBatch, kTileRow, kTileColumn, kFilter},
                 {kBatch, kTileRow, kTileColumn, kDown, kAcross, kFilter});
    return apply(transforms_.of_products, kAcross, sums, {kBatch, kTileRow, kTileColumn, kDown, kSummed, kFilter},
                 {kBatch, kTileRow, kDown, kTileColumn, kAcross, kFilter});
  }

  Graph& graph_;
  const Node& node_;
  const Labelled& form_;
  const Convolution& conv_;
  int64_t side_;
  Transforms transforms_;
};

}  // namespace

Computation use_winograd(const Computation& computation) {
  return rewrite(computation, [](Graph& graph, Node node, NodeId) {
    if (!node.is<op::Contract>() || node.type.dtype != DType::F32) return keep(graph, std::move(node));
    const Labelled form = labelled(graph, node);
    for (const size_t image : {0, 1}) {
      const std::optional<Convolution> conv = match(graph, node, form, image);
      if (const int64_t side = conv ? best_tile(*conv, form.extents) : 0; side > 0)
        return Winograd(graph, node, form, *conv, side).rebuilt();
    }
    return keep(graph, std::move(node));
  });
}

}  // namespace tjit
