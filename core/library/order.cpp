#include <array>

#include "core/library/builtin.hpp"

namespace tjit::library {
namespace {

/// Unsigned keys in the elements' order, with NaN last and the two zeros equal.
Tensor sort_keys(Tensor x) {
  x = widened(x);
  if (is_unsigned(x.dtype())) return x;
  const DType key = bytes_of(x.dtype()) == 8 ? DType::U64 : DType::U32;
  const double top_bit = key == DType::U64 ? 0x1p63 : 0x1p31;
  const Tensor bits = bitcast(x, key);
  if (is_signed(x.dtype())) return bits ^ top_bit;
  const Tensor all_ones = x.sibling(x.graph().constant(Scalar::highest(key)));
  return where(not_equal(x, x), all_ones, where(x < 0, ~bits, bits | top_bit));
}

struct Ordering {
  Tensor values;
  Tensor indices;
};

/// The first `count` elements along an axis, in stable order.
Ordering ordered(Tensor x, int axis, int64_t count, bool descending) {
  if (x.extent(axis) > INT32_MAX) fail("{} is too long to sort: the limit is 2^31 - 1 elements", to_string(x.type()));
  const Axes order = joined(other_axes({axis}, x.rank()), {axis});
  const Tensor keys = permuted(sort_keys(x), order);
  const Tensor sorted = x.sibling(x.graph().sort((descending ? ~keys : keys).id(), count));
  Shape shape = x.shape();
  shape[axis] = count;
  const Tensor places = spread(sorted, shape, order);
  Indices indices = axis_variables(shape);
  indices[axis] = Index::variable(x.rank(), x.extent(axis));
  return {x.sibling(x.graph().gather(x.id(), shape, indices, {places.id()})), cast(places, DType::I64)};
}

Ordering sorted(Call& call) {
  const auto [x, axis] = call.along_axis(call.tensor("a"));
  return ordered(x, axis, x.extent(axis), call.flag("descending"));
}

Value topk(Call& call) {
  const Tensor x = call.tensor("x");
  const int axis = call.axis("axis", x.rank());
  const int64_t count = call.integer("k", 0);
  if (count > x.extent(axis)) {
    call.reject("k", fmt::format("at most {}, the length of axis {} of {}", x.extent(axis), axis, to_string(x.type())));
  }
  const auto [values, indices] = ordered(x, axis, count, call.flag("largest"));
  return Value::tuple({values, indices});
}

constexpr auto kRows = std::to_array<Builtin>({
    {"sort(a, axis=-1, kind=None, stable=None, descending=False)", "Sorts; always stable, with NaN greatest",
     [](Call& call) -> Value { return sorted(call).values; }},
    {"argsort(a, axis=-1, kind=None, stable=None, descending=False)", "The indices that would sort",
     [](Call& call) -> Value { return sorted(call).indices; }},
    {"topk(x, k, axis=-1, largest=True)", "`(values, indices)` of the `k` largest, largest first", topk},
});

}  // namespace

Builtins order_functions() { return kRows; }

}  // namespace tjit::library
