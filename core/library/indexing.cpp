#include <array>

#include "core/library/builtin.hpp"
#include "core/library/selection.hpp"

namespace tjit::library {
namespace {

/// A tuple is an index for each of several axes, where a list is one array.
std::vector<Value> index_items(const Value& index) {
  const auto* several = index.as<Sequence>();
  return several != nullptr && !several->is_list() ? several->items() : std::vector{index};
}

/// `x[:, ..., :, items...]`, with the items from `axis` on.
Selection selection_from(Call& call, Tensor x, int axis, const std::vector<Value>& items) {
  return Selection::of(call.context(), x, joined(std::vector<Value>(axis, Slice({}, {}, {})), items));
}

Value take(Call& call) {
  const auto [x, axis] = call.along_axis(call.tensor("a"));
  const std::string mode = call.choice("mode", {"raise", "wrap", "clip"});
  Value indices = call["indices"];
  if (mode != "raise" && x.extent(axis) > 0) {
    const Tensor wide = cast(to_indices(call.context(), indices), DType::I64);
    const Tensor length = to_tensor(call.context(), x.extent(axis));
    indices = mode == "wrap" ? compute(ScalarOp::FloorMod, {wide, length}) : minimum(maximum(wide, 0), length - 1);
  }
  return selection_from(call, x, axis, {indices}).read();
}

/// For each of the call's indices, the element of `x` that differs from its place only along the call's axis.
Selection selection_along(Call& call, Tensor whole) {
  const auto [x, axis] = call.along_axis(whole);
  const Tensor indices = to_indices(call.context(), call["indices"]);
  Shape others = x.shape();
  others[axis] = 1;
  const std::optional<Shape> shape = broadcast_shapes(others, indices.shape());
  if (indices.rank() != x.rank() || !shape) {
    call.reject("indices", fmt::format("a tensor that matches {} except along axis {}", to_string(x.type()), axis));
  }
  Selection selection(x, *shape);
  selection.index_by(axis, indices, axes_from(0, x.rank()));
  return selection;
}

Value take_along_axis(Call& call) { return selection_along(call, call.tensor("arr")).read(); }

Tensor written(Call& call, const Selection& selection, DType dtype, bool adds) {
  return selection.write(broadcast_checked(call.tensor("updates", dtype), selection.shape(), "'updates'"), adds);
}

template <bool kAdds>
Value scatter(Call& call) {
  const Tensor x = call.tensor_with_axes("x", 1);
  const std::vector<Value> items = index_items(call["indices"]);
  return written(call, selection_from(call, x, call.axis("axis", x.rank()), items), x.dtype(), kAdds);
}

template <bool kAdds>
Value scatter_along_axis(Call& call) {
  const Tensor x = call.tensor_with_axes("x", 1);
  return reshaped(written(call, selection_along(call, x), x.dtype(), kAdds), x.shape());
}

Value one_hot(Call& call) {
  if (is_float(own_dtype(call["i"]))) call.reject("i", "integers");
  const Tensor given = call.tensor("i");
  const Tensor places = given.dtype() == DType::Bool ? widened(given) : to_indices(call.context(), given);
  const Shape shape = joined(places.shape(), {call.integer("n", 0)});
  const Tensor slots = tabulated(call.graph(), shape, Index::variable(places.rank(), shape.back()));
  const std::vector<Tensor> both = promote(call.context(), {unreduced(places, shape, {places.rank()}), slots});
  return cast(equal(both[0], both[1]), call.dtype(DType::F32));
}

/// The `size` elements from the call's `start` along an axis.
Selection window_of(Call& call, Tensor x, int axis, int64_t size) {
  const int64_t last = x.extent(axis) - size;
  if (last < 0) fail("a window of {} does not fit along axis {} of {}", size, axis, to_string(x.type()));
  const std::string complaint =
      fmt::format("is out of range for the start of a window of {} in an axis of length {}", size, x.extent(axis));
  Shape shape = x.shape();
  shape[axis] = size;
  Selection selection(x, shape);
  Index& index = selection.index(axis);
  if (const auto* start = call["start"].as<Integer>()) {
    if (*start < 0 || *start > last) fail("index {} {}", *start, complaint);
    index = index + static_cast<int64_t>(*start);
    return selection;
  }
  Tensor start = to_indices(call.context(), call["start"]);
  if (start.size() != 1) call.reject("start", "one integer");
  start = cast(reshaped(start, {}), x.extent(axis) > INT32_MAX ? DType::I64 : start.dtype());
  index = index + selection.lookup(start.sibling(call.graph().check(start.id(), {0, last}, complaint)), {}, last + 1);
  return selection;
}

Value dynamic_slice(Call& call) {
  const Tensor x = call.tensor_with_axes("x", 1);
  return window_of(call, x, call.axis("axis", x.rank()), call.integer("size", 0)).read();
}

Value dynamic_update(Call& call) {
  const Tensor x = call.tensor_with_axes("x", 1);
  const int axis = call.axis("axis", x.rank());
  const Tensor update = call.tensor("update", x.dtype());
  const int from_end = x.rank() - axis;
  const Selection window = window_of(call, x, axis, from_end <= update.rank() ? update.extent(-from_end) : 1);
  return window.write(broadcast_checked(update, window.shape(), "'update'"), false);
}

constexpr auto kRows = std::to_array<Builtin>({
    {"take(a, indices, axis=None, mode='raise')", "Elements along an axis; `mode` may be 'wrap' or 'clip'", take},
    {"take_along_axis(arr, indices, axis=-1)", "One element of each row for each index in that row", take_along_axis},
    {"one_hot(i, n, dtype=f32)", "A new last axis with a 1 at `i`; all zeros unless `0 <= i < n`", one_hot},
    {"scatter(x, indices, updates, axis=0)", "A copy with `updates` assigned; the last duplicate wins", scatter<false>},
    {"scatter_add(x, indices, updates, axis=0)", "A copy with `updates` added; duplicates add up", scatter<true>},
    {"scatter_along_axis(x, indices, updates, axis=-1)", "`scatter` to the places that `take_along_axis` reads",
     scatter_along_axis<false>},
    {"scatter_add_along_axis(x, indices, updates, axis=-1)", "`scatter_add` to those places", scatter_along_axis<true>},
    {"dynamic_slice(x, start, size, axis=0)", "`size` elements from a `start` that may change", dynamic_slice},
    {"dynamic_update(x, update, start, axis=0)", "A copy with `update` written from such a `start`", dynamic_update},
});

Value child_of(Context& context, const Group& group, const Value& index) {
  if (const auto* key = index.as<std::string>()) return group.at(*key);
  if (index.is<Slice>()) return subscript(context, Value::list(items_of(group)), index);
  const int64_t number = to_integer(context, index, "the index of a group");
  return number < 0 ? subscript(context, Value::list(items_of(group)), number) : group.at(std::to_string(number));
}

Value item_of(Context& context, const Sequence& sequence, const Value& index) {
  const std::vector<Value>& items = sequence.items();
  if (const auto* slice = index.as<Slice>()) {
    const Progression taken = resolve_slice(context, *slice, std::ssize(items));
    std::vector<Value> part;
    for (int64_t i = 0; i < taken.count; ++i) part.push_back(items[static_cast<size_t>(taken[i])]);
    return Sequence(std::move(part), sequence.is_list());
  }
  const int64_t number = to_integer(context, index, "the index of a tuple or list");
  if (number < -std::ssize(items) || number >= std::ssize(items)) {
    fail("index {} is out of range for {}", number, to_string(Value(sequence)));
  }
  return items[checked_index(number, std::ssize(items))];
}

}  // namespace

Builtins indexing_functions() { return kRows; }

}  // namespace tjit::library

namespace tjit {

Value subscript(Context& context, const Value& object, const Value& index) {
  if (const auto* group = object.as<Group>()) return library::child_of(context, *group, index);
  if (const auto* sequence = object.as<Sequence>()) return library::item_of(context, *sequence, index);
  if (object.is<Progression>()) return subscript(context, Value::list(library::items_of(object)), index);
  if (!object.is<Tensor>()) fail("{} cannot be indexed", to_string(object));
  return library::Selection::of(context, *object.as<Tensor>(), library::index_items(index)).read();
}

}  // namespace tjit
