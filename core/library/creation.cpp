#include <algorithm>
#include <array>
#include <cmath>

#include "core/library/builtin.hpp"

namespace tjit::library {
namespace {

Value array(Call& call) { return call.tensor("object", call.dtype(own_dtype(call["object"]))); }

template <int kValue>
Value constant(Call& call) {
  return filled(call.graph(), {call.dtype(DType::F32), call.shape("shape")}, kValue);
}

TensorType type_like(Call& call) {
  const Tensor like = call.tensor("a");
  return {call.dtype(like.dtype()), call.has("shape") ? call.shape("shape") : like.shape()};
}

template <int kValue>
Value constant_like(Call& call) {
  return filled(call.graph(), type_like(call), kValue);
}

Tensor full_of(Call& call, const TensorType& type) {
  return broadcast_checked(call.tensor("fill_value", type.dtype), type.shape, "'fill_value'");
}

Value full(Call& call) { return full_of(call, {call.dtype(own_dtype(call["fill_value"])), call.shape("shape")}); }

/// 0, 1, 2 and so on along the first axis, in f64.
Tensor counting(Graph& graph, const Shape& shape) {
  return cast(tabulated(graph, shape, Index::variable(0, shape[0])), DType::F64);
}

Value arange(Call& call) {
  const Value start = call.has("stop") && call.has("start") ? call.number("start") : Value(0);
  const Value stop = call.number(call.has("stop") ? "stop" : "start");
  const Value step = call.number("step");
  if (number_of(step) == 0) call.reject("step", "other than 0");
  if (integer_of(start) && integer_of(stop) && integer_of(step)) {
    const auto read = [&](const Value& part) { return to_integer(call.context(), part, "each argument of arange"); };
    return to_tensor(call.context(), progression(read(start), read(stop), read(step)), call.dtype(DType::I64));
  }
  const double count = std::max(std::ceil((number_of(stop) - number_of(start)) / number_of(step)), 0.0);
  if (!(count < 0x1p63))
    fail("arange from {} to {} has no length that a tensor can have", to_string(start), to_string(stop));
  const Tensor values = counting(call.graph(), {static_cast<int64_t>(count)}) * number_of(step) + number_of(start);
  return cast(values, call.dtype(DType::F32));
}

Value linspace(Call& call) {
  const DType dtype = call.dtype(float_dtype(common_dtype({call["start"], call["stop"]})));
  const Tensor start = call.tensor("start", DType::F64);
  const Tensor stop = call.tensor("stop", DType::F64);
  const Shape shape = joined({call.integer("num", 0)}, common_shape({start, stop}));
  const bool reaches_stop = call.flag("endpoint") && shape[0] > 1;
  const auto steps = static_cast<double>(std::max<int64_t>(shape[0] - (reaches_stop ? 1 : 0), 1));
  const Tensor taken = counting(call.graph(), shape);
  Tensor values = taken * ((stop - start) / steps) + start;
  if (reaches_stop) values = where(equal(taken, steps), stop, values);
  return cast(is_integer(dtype) ? compute(ScalarOp::Floor, {values}) : values, dtype);
}

/// Ones on diagonal `k`, and below it too if `kFillsBelow`.
template <bool kFillsBelow>
Value band(Call& call) {
  const Shape shape{call.integer("N", 0), call.integer(call.has("M") ? "M" : "N", 0)};
  const Indices at = axis_variables(shape);
  const Index above = at[1] - at[0] - std::clamp(call.integer("k"), -shape[0], shape[1]);
  Region ones = Region::where(-above);
  if (!kFillsBelow) ones.require(above);
  return cast(region_mask(call.graph(), shape, ones), call.dtype(DType::F32));
}

Value meshgrid(Call& call) {
  std::vector<Tensor> lines;
  Shape shape;
  for (const Value& line : call.rest().positional) {
    lines.push_back(to_tensor(call.context(), line));
    shape.push_back(lines.back().size());
  }
  check_rank(shape.size());
  Axes axes = axes_from(0, static_cast<int>(shape.size()));
  if (call.choice("indexing", {"xy", "ij"}) == "xy" && axes.size() > 1) std::swap(axes[0], axes[1]);
  std::vector<Value> grids;
  for (size_t i = 0; i < lines.size(); ++i) {
    grids.emplace_back(spread(reshaped(lines[i], {shape[i]}), picked(shape, axes), {axes[i]}));
  }
  return Value::tuple(std::move(grids));
}

constexpr auto kRows = std::to_array<Builtin>({
    {"array(object, dtype=None)", "A tensor from a number, a range or nested lists", array, "asarray"},
    {"zeros(shape, dtype=f32)", "All zeros", constant<0>},
    {"ones(shape, dtype=f32)", "All ones", constant<1>},
    {"full(shape, fill_value, dtype=None)", "One value everywhere", full},
    {"zeros_like(a, dtype=None, shape=None)", "Zeros of the type of `a`", constant_like<0>},
    {"ones_like(a, dtype=None, shape=None)", "Ones of the type of `a`", constant_like<1>},
    {"full_like(a, fill_value, dtype=None, shape=None)", "One value, in the type of `a`",
     [](Call& call) -> Value { return full_of(call, type_like(call)); }},
    {"arange(start=None, stop=None, step=1, dtype=None)", "Evenly spaced, up to `stop`; one argument is `stop`",
     arange},
    {"linspace(start, stop, num=50, endpoint=True, dtype=None)", "`num` evenly spaced values", linspace},
    {"eye(N, M=None, k=0, dtype=f32)", "Ones on diagonal `k`", band<false>, "identity"},
    {"tri(N, M=None, k=0, dtype=f32)", "Ones on and below diagonal `k`", band<true>},
    {"meshgrid(*xi, indexing='xy')", "A tuple of coordinate grids", meshgrid},
});

}  // namespace

Builtins creation_functions() { return kRows; }

}  // namespace tjit::library
