#include <array>
#include <cmath>

#include "core/library/builtin.hpp"

namespace tjit::library {
namespace {

bool is_wide(Tensor x) { return bytes_of(x.dtype()) == 8; }
DType key_dtype(Tensor x) { return is_wide(x) ? DType::I64 : DType::I32; }

Tensor integer_like(Tensor like, int64_t value) { return filled_with_integer(like.graph(), {like.dtype(), {}}, value); }
Tensor highest_like(Tensor like) { return like.sibling(like.graph().constant(Scalar::highest(like.dtype()))); }
Tensor sign_bit_like(Tensor keys) { return ~highest_like(keys); }

/// Signed keys in the order of `x`, which has 32 or 64 bits. Every NaN gets the greatest key. Another float's is its
/// sign times `gap` more than the bits of its magnitude.
Tensor keys_of(Tensor x, int64_t gap = 0) {
  const Tensor bits = bitcast(x, key_dtype(x));
  if (!is_float(x.dtype())) return is_signed(x.dtype()) ? x : bits ^ sign_bit_like(bits);
  const Tensor size = (bits & highest_like(bits)) + integer_like(bits, gap);
  return where(not_equal(x, x), highest_like(bits), where(bits < 0, -size, size));
}

/// The keys on each side of 0 that are free, because the NaNs, one for each value of the fraction, need only one.
constexpr int64_t spare_keys(DType dtype) { return (int64_t{1} << (dtype == DType::F32 ? 23 : 52)) - 2; }

/// Sorts the values themselves. Only zeros show whether a sort is stable, so their keys hold their positions and signs.
Tensor sorted_values(Tensor x, bool descending) {
  const int64_t length = x.extent(-1);
  const auto in_order = [&](Tensor keys) { return descending ? ~least_keys(~keys, length) : least_keys(keys, length); };
  if (!is_float(x.dtype())) {
    const Tensor keys = in_order(keys_of(x));
    return is_signed(x.dtype()) ? keys : bitcast(keys ^ sign_bit_like(keys), x.dtype());
  }
  if (length > spare_keys(x.dtype())) x = cast(x, DType::F64);
  const Tensor bits = bitcast(x, key_dtype(x));
  const Tensor gap = integer_like(bits, spare_keys(x.dtype()));
  const Index place = axis_variables(x.shape()).back();
  const Tensor turn = tabulated(x.graph(), x.shape(), (descending ? length - 1 - place : place) * 2);
  const Tensor of_zero = cast(turn, bits.dtype()) - gap + cast(bits < 0, bits.dtype());

  const Tensor keys = in_order(where(equal(x, 0), of_zero, keys_of(x, spare_keys(x.dtype()))));
  const Tensor size = maximum(magnitude(keys) - gap, 0);
  const Tensor sign = where(equal(size, 0), keys << (is_wide(x) ? 63 : 31), keys & sign_bit_like(keys));
  return where(equal(keys, highest_like(keys)), NAN, bitcast(size | sign, x.dtype()));
}

/// The positions of the `count` least keys of each row, with equal keys in their order.
Tensor least_positions(Tensor keys, int64_t count) {
  const int64_t length = keys.extent(-1);
  if (!is_wide(keys)) return positions_in(least_keys(with_positions(keys), count), length);
  // A wide key leaves no room for a position. So a few are first chosen by comparing them with the last of them.
  if (count > 0 && count < length / 2) {
    const Tensor last = sliced(least_keys(keys, count), keys.rank() - 1, count - 1, 1);
    const Tensor chosen = least_positions(cast(keys >= last, DType::I32) + cast(keys > last, DType::I32), count);
    return taken_along_rows(chosen, least_positions(taken_along_rows(keys, chosen), count));
  }
  const Tensor by_low_half = least_positions(keys_of(cast(keys, DType::U32)), length);
  const Tensor high_half = taken_along_rows(cast(keys >> 32, DType::I32), by_low_half);
  return taken_along_rows(by_low_half, least_positions(high_half, count));
}

struct Ordering {
  Tensor values;
  Tensor indices;
};

/// The first `count` elements along an axis, in stable order.
Ordering ordered(Tensor x, int axis, int64_t count, bool descending) {
  if (x.extent(axis) > INT32_MAX) fail("{} is too long to sort: the limit is 2^31 - 1 elements", to_string(x.type()));
  const Axes order = joined(other_axes({axis}, x.rank()), {axis});
  Shape shape = x.shape();
  shape[axis] = count;
  const Tensor rows = permuted(x, order);
  const Tensor keys = keys_of(widened(rows));
  const Tensor positions = least_positions(descending ? ~keys : keys, count);
  Tensor values = taken_along_rows(rows, positions);
  // Whoever wants a few values mostly wants their positions too, and then they cost only this gather.
  if (count == x.extent(axis)) {
    const Tensor direct = cast(sorted_values(widened(rows), descending), x.dtype());
    values = is_float(x.dtype()) ? with_gradient_of(direct, values) : direct;
  }
  return {spread(values, shape, order), cast(spread(positions, shape, order), DType::I64)};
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
