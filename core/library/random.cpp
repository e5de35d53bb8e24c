// Element `i` is output `i` of the SplitMix64 generator (Steele, Lea and Flood), started from a hash of the seed.
// Users rely on these bits never changing.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/library/builtin.hpp"

namespace tjit::library {
namespace {

constexpr uint64_t kIncrement = 0x9e3779b97f4a7c15;

Tensor word(Graph& graph, uint64_t bits, const Shape& shape) {
  return {graph, graph.constant({DType::U64, bits}, shape)};
}

/// The output that follows a state.
Tensor next_output(Tensor state) {
  const auto constant = [&](uint64_t bits) { return word(state.graph(), bits, state.shape()); };
  Tensor z = state + constant(kIncrement);
  z = (z ^ (z >> 30)) * constant(0xbf58476d1ce4e5b9);
  z = (z ^ (z >> 27)) * constant(0x94d049bb133111eb);
  return z ^ (z >> 31);
}

Tensor first_state(Call& call) {
  const Value& seed = call["seed"];
  const std::vector<Value> parts = seed.is<Sequence>() ? items_of(seed) : std::vector{seed};
  const auto is_valid = [](const Value& part) {
    if (const auto* tensor = part.as<Tensor>()) return is_integer(tensor->dtype()) && tensor->rank() == 0;
    return part.is<Integer>() && (fits(*part.as<Integer>(), DType::I64) || fits(*part.as<Integer>(), DType::U64));
  };
  if (parts.empty() || !std::ranges::all_of(parts, is_valid)) {
    call.reject("seed", "a 64-bit integer, an integer scalar, or a tuple of them");
  }
  Tensor state = word(call.graph(), 0, {});
  for (const Value& part : parts) {
    state =
        next_output(state ^ (part.is<Tensor>() ? cast(*part.as<Tensor>(), DType::U64)
                                               : word(call.graph(), static_cast<uint64_t>(*part.as<Integer>()), {})));
  }
  return state;
}

/// 64 random bits for each element.
Tensor random_words(Call& call) {
  Graph& graph = call.graph();
  const Shape shape = call.shape("shape");
  const Tensor position(graph, graph.iota(flatten(axis_variables(shape), shape), {DType::I64, shape}));
  return next_output(cast(position, DType::U64) * word(graph, kIncrement, shape) + first_state(call));
}

DType result_dtype(Call& call) {
  const DType dtype = call.dtype(DType::F32);
  if (!is_float(dtype)) call.reject("dtype", "a float dtype");
  return dtype;
}

/// The top `count` bits as a fraction of 1.
Tensor fraction(Tensor words, int count, DType dtype) {
  return cast(cast(words >> (64 - count), count < 32 ? DType::I32 : DType::I64), dtype) * std::ldexp(1.0, -count);
}

Value uniform(Call& call) {
  const DType dtype = result_dtype(call);
  // As many bits as the dtype holds exactly, so that nothing rounds up to 1.
  const int digits = dtype == DType::F64 ? 53 : dtype == DType::F32 ? 24 : dtype == DType::F16 ? 11 : 8;
  return cast(fraction(random_words(call), digits, carrier_of(dtype)), dtype);
}

/// Within 6e-8 for angles up to a right angle either way, by Taylor's series, which needs no math library.
Tensor small_sine(Tensor angle) {
  const Tensor square = angle * angle;
  double coefficient = -1.0 / 39'916'800;  // Of the 11th power.
  TensorOrNumber sum = coefficient;
  for (int power = 11; power > 1; power -= 2) {
    coefficient *= -power * (power - 1);
    sum = sum * square + coefficient;
  }
  return sum * angle;
}

/// The Box-Muller transform: a radius from the upper half of each word, and an angle from the lower.
Value normal(Call& call) {
  const DType dtype = result_dtype(call);
  const Tensor words = random_words(call);
  const Tensor radius = root(-2 * logarithm(fraction(words, 31, carrier_of(dtype)) + 0x1p-32));
  const Tensor angle = cast(cast(words, DType::I32), carrier_of(dtype)) * (std::numbers::pi * 0x1p-32);
  return cast(radius * small_sine(angle), dtype);
}

constexpr auto kRows = std::to_array<Builtin>({
    {"uniform(shape, seed, dtype=f32)", "Uniform in [0, 1)", uniform},
    {"normal(shape, seed, dtype=f32)", "Normal, with mean 0 and variance 1", normal},
});

}  // namespace

Builtins random_functions() { return kRows; }

}  // namespace tjit::library
