#include <algorithm>
#include <array>

#include "core/library/builtin.hpp"
#include "core/library/pad.hpp"
#include "core/support/math.hpp"

namespace tjit::library {
namespace {

/// With leading axes of length 1, so that it has at least `rank`.
Tensor with_rank(Tensor x, int rank) {
  return broadcast_to(x, joined(Shape(std::max(rank - x.rank(), 0), 1), x.shape()));
}

std::vector<Tensor> parts_of(Call& call) {
  const std::vector<Value> items = items_of(call["arrays"]);
  if (items.empty()) call.reject("arrays", "at least one tensor");
  return promote(call.context(), items);
}

Tensor concatenated(const std::vector<Tensor>& parts, int axis) {
  const Axes others = other_axes({axis}, parts[0].rank());
  for (const Tensor part : parts) {
    if (part.rank() != parts[0].rank() || picked(part.shape(), others) != picked(parts[0].shape(), others)) {
      fail("cannot join {} and {} along axis {}: the other axes must agree", to_string(parts[0].type()),
           to_string(part.type()), axis);
    }
  }
  return parts[0].sibling(parts[0].graph().concat(ids_of(parts), axis));
}

Value concatenate(Call& call) {
  std::vector<Tensor> parts = parts_of(call);
  if (call.has("axis")) return concatenated(parts, call.axis("axis", parts[0].rank()));
  std::ranges::transform(parts, parts.begin(), flattened);
  return concatenated(parts, 0);
}

Value stack(Call& call) {
  const std::vector<Tensor> parts = parts_of(call);
  const int axis = call.axis("axis", parts[0].rank() + 1);
  std::vector<Tensor> layers;
  for (const Tensor part : parts) {
    if (part.shape() != parts[0].shape()) {
      fail("cannot stack {} and {}: the shapes must agree", to_string(parts[0].type()), to_string(part.type()));
    }
    layers.push_back(with_new_axis(part, axis));
  }
  return concatenated(layers, axis);
}

Value hstack(Call& call) {
  std::vector<Tensor> parts = parts_of(call);
  for (Tensor& part : parts) part = with_rank(part, 1);
  return concatenated(parts, parts[0].rank() == 1 ? 0 : 1);
}

Value vstack(Call& call) {
  std::vector<Tensor> parts = parts_of(call);
  for (Tensor& part : parts) part = with_rank(part, 2);
  return concatenated(parts, 0);
}

/// The places at which an axis is cut into `sections` nearly equal parts, the longer first.
std::vector<int64_t> even_cuts(int64_t length, int64_t sections) {
  constexpr int64_t kMaxSections = 1'000'000;
  if (sections > kMaxSections) fail("a tensor may be split into {} parts at most", kMaxSections);
  std::vector<int64_t> cuts;
  for (int64_t i = 1; i < sections; ++i) cuts.push_back(i * (length / sections) + std::min(i, length % sections));
  return cuts;
}

template <bool kMustBeEqual>
Value split(Call& call) {
  const Tensor x = call.tensor_with_axes("ary", 1);
  const int axis = call.axis("axis", x.rank());
  const int64_t length = x.extent(axis);
  const bool has_cuts = call.plain("indices_or_sections").is<Sequence>();
  const int64_t sections = has_cuts ? 1 : call.integer("indices_or_sections", 1);
  if (kMustBeEqual && length % sections != 0) {
    fail("axis {} of {} cannot be split into {} equal parts", axis, to_string(x.type()), sections);
  }
  std::vector<Value> parts;
  int64_t start = 0;
  for (const int64_t cut :
       joined(has_cuts ? call.integers("indices_or_sections") : even_cuts(length, sections), {length})) {
    const int64_t stop = std::clamp<int64_t>(cut < 0 ? cut + length : cut, 0, length);
    parts.emplace_back(sliced(x, axis, start, std::max<int64_t>(stop - start, 0)));
    start = stop;
  }
  return Value::list(std::move(parts));
}

Value unstack(Call& call) {
  const Tensor x = call.tensor_with_axes("x", 1);
  const int axis = call.axis("axis", x.rank());
  return Value::tuple(items_of(permuted(x, joined({axis}, other_axes({axis}, x.rank())))));
}

Tensor rolled(Tensor x, int axis, int64_t shift) {
  const int64_t length = x.extent(axis);
  if (length == 0 || shift % length == 0) return x;
  const int64_t back = length - floor_mod(shift, length);
  const Tensor result = view_along(x, axis, length, [&](const Index& i) { return (i + back) % length; });
  return with_gradient(result, {x}, [=](Tensor, Tensor g, int) { return rolled(g, axis, back); });
}

Value roll(Call& call) {
  const Tensor original = call.tensor("a");
  Tensor x = call.has("axis") ? original : flattened(original);
  const std::vector<int64_t> shifts = call.integers("shift");
  const std::vector<int64_t> axes = call.has("axis") ? call.integers("axis") : std::vector<int64_t>{0};
  const std::optional<Shape> count = broadcast_shapes({std::ssize(shifts)}, {std::ssize(axes)});
  if (!count) call.reject("shift", "one number, or one for each axis");
  for (int64_t i = 0; i < count->front(); ++i) {
    x = rolled(x, checked_axis(axes[i % axes.size()], x.rank()), shifts[i % shifts.size()]);
  }
  return reshaped(x, original.shape());
}

/// Repeats along a new axis at `place`, which is `axis` or the one after it, and merges the two.
Tensor repeated(Tensor x, int axis, int place, int64_t count) {
  return count == 1 ? x : with_merged_axes(with_new_axis(x, place, count), axis);
}

Value tile(Call& call) {
  const Shape counts = call.shape("reps");
  Tensor x = with_rank(call.tensor("A"), static_cast<int>(counts.size()));
  int axis = x.rank() - static_cast<int>(counts.size());
  for (const int64_t count : counts) {
    x = repeated(x, axis, axis, count);
    ++axis;
  }
  return x;
}

Value repeat(Call& call) {
  const auto [x, axis] = call.along_axis(call.tensor("a"));
  const std::vector<int64_t> counts = call.integers("repeats", 0);
  if (counts.size() == 1) return repeated(x, axis, axis + 1, counts[0]);
  if (std::ssize(counts) != x.extent(axis)) {
    call.reject("repeats", fmt::format("one number, or {} of them for {}", x.extent(axis), to_string(x.type())));
  }
  std::vector<Value> sources;
  for (int64_t i = 0; i < std::ssize(counts); ++i) {
    if (counts[i] > Sequence::kMaxItems - std::ssize(sources)) {
      fail("unequal 'repeats' may add up to {} at most", Sequence::kMaxItems);
    }
    sources.insert(sources.end(), counts[i], i);
  }
  return call_builtin(call.context(), "take", {x, Value::list(std::move(sources)), axis});
}

constexpr auto kRows = std::to_array<Builtin>({
    {"concatenate(arrays, axis=0)", "Joins along an axis", concatenate, "concat"},
    {"stack(arrays, axis=0)", "Joins along a new axis", stack},
    {"hstack(arrays)", "Joins side by side", hstack},
    {"vstack(arrays)", "Joins as rows", vstack},
    {"split(ary, indices_or_sections, axis=0)", "A list of equal parts, or of the parts between indices", split<true>},
    {"array_split(ary, indices_or_sections, axis=0)", "`split`, where the parts may be unequal", split<false>},
    {"unstack(x, axis=0)", "A tuple of the slices along an axis", unstack},
    {"roll(a, shift, axis=None)", "Shifts elements round in a circle", roll},
    {"tile(A, reps)", "Repeats the whole tensor along each axis", tile},
    {"repeat(a, repeats, axis=None)", "Repeats each element", repeat},
    {"pad(array, pad_width, mode='constant', constant_values=0)",
     "Extends each axis: 'constant', 'edge', 'reflect', 'symmetric' or 'wrap'", pad},
});

}  // namespace

Builtins assembly_functions() { return kRows; }

}  // namespace tjit::library
