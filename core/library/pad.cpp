#include "core/library/pad.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace tjit::library {
namespace {

/// A value for before and one for after each axis, from anything that broadcasts to `[rank, 2]`.
std::vector<std::array<Value, 2>> pairs_of(Call& call, std::string_view parameter, int rank) {
  const auto stretched = [&](const Value& value, size_t count) {
    std::vector<Value> items = value.is<Sequence>() ? items_of(value) : std::vector{value};
    if (items.size() == 1) return std::vector(count, items[0]);
    if (items.size() != count) call.reject(parameter, "a number, a (before, after) pair, or a pair for each axis");
    return items;
  };
  const Value written = call.plain(parameter);
  const bool is_nested = written.is<Sequence>() && std::ranges::any_of(items_of(written), &Value::is<Sequence>);
  std::vector<std::array<Value, 2>> pairs;
  for (const Value& row : stretched(is_nested ? written : Value::tuple({written}), rank)) {
    const std::vector<Value> pair = stretched(row, 2);
    pairs.push_back({pair[0], pair[1]});
  }
  return pairs;
}

/// The element that a padding mode shows at `place` of an axis, where `place` may be outside it.
Index padded_source(std::string_view mode, const Index& place, int64_t length) {
  if (place.range().within(0, length - 1)) return place;
  if (mode == "edge" || length == 1) return min(max(place, 0), length - 1);
  if (mode == "wrap") return place % length;
  // A mirror stands on the end element for 'reflect', and just beyond it for 'symmetric'.
  const int64_t gap = mode == "reflect" ? 0 : 1;
  const int64_t far = 2 * (length - 1) + gap;
  const Index folded = place.range().within(1 - length, far) ? max(place, -place - gap) : place % (far + gap);
  return max(min(min(folded, far - folded), length - 1), 0);
}

Tensor filled_outside(Call& call, Tensor inner, const Region& region, const Value& fill) {
  return where(region_mask(call.graph(), inner.shape(), region), inner,
               broadcast_checked(to_tensor(call.context(), fill, inner.dtype()), inner.shape(), "the padding"));
}

/// Puts the call's constants around `x`, whose elements are at `places`.
Tensor constant_padding(Call& call, Tensor x, const Shape& shape, const Indices& places) {
  Tensor result = view(x, shape, places);
  const Value& fill = call["constant_values"];
  if (fill.is_number() && number_of(fill) == 0 && !std::signbit(number_of(fill))) return result;
  if (fill.is_number() || (fill.is<Tensor>() && fill.as<Tensor>()->rank() == 0)) {
    return filled_outside(call, result, Region::inside(places, x.shape()), fill);
  }
  const auto fills = pairs_of(call, "constant_values", x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    for (const int side : {0, 1}) {
      const Region kept = Region::where(side == 0 ? places[axis] : x.extent(axis) - 1 - places[axis]);
      result = filled_outside(call, result, kept, fills[axis][side]);
    }
  }
  return result;
}

}  // namespace

Value pad(Call& call) {
  const Tensor x = call.tensor("array");
  const std::string mode = call.choice("mode", {"constant", "edge", "reflect", "symmetric", "wrap"});
  const auto widths = pairs_of(call, "pad_width", x.rank());
  Shape shape;
  Indices places;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t before = to_integer(call.context(), widths[axis][0], "a width of padding");
    const int64_t after = to_integer(call.context(), widths[axis][1], "a width of padding");
    if (before < 0 || after < 0) call.reject("pad_width", "at least 0");
    shape.push_back(checked_extent(Integer{before} + x.extent(axis) + after));
    places.push_back(Index::variable(axis, shape.back()) - before);
    if (mode == "constant" || shape.back() == 0) continue;
    if (x.extent(axis) == 0)
      fail("the empty axis {} of {} can be padded only with a constant", axis, to_string(x.type()));
    places.back() = padded_source(mode, places.back(), x.extent(axis));
  }
  return mode == "constant" ? constant_padding(call, x, shape, places) : view(x, shape, places);
}

}  // namespace tjit::library
