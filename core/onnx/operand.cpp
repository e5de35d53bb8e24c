#include "core/onnx/operand.hpp"

#include <algorithm>
#include <array>

#include "core/library/conversion.hpp"

namespace tjit::onnx {
namespace {

using enum Operand::Form;
using Inputs = std::vector<Operand>;
using Folded = std::optional<Operand>;

/// Plain integers do not wrap and plain floats are f64, so only arithmetic on lengths is done with them.
bool is_countable(std::optional<DType> dtype) {
  return dtype == DType::I64 || dtype == DType::I32 || dtype == DType::Bool;
}

Operand plain(Operand::Form form, const Phrase& phrase, std::optional<DType> dtype) {
  return {phrase.with_dtype(dtype), form};
}

std::optional<size_t> length_of(const Operand& operand) {
  if (operand.is(Number)) return 1;
  return operand.is(Vector) && operand.phrase.items ? std::optional(operand.phrase.items->size()) : std::nullopt;
}

/// Of an operand whose length is known. A single item stands for all.
const Phrase& item_of(const Operand& operand, size_t position) {
  if (operand.is(Number)) return operand.phrase;
  const std::vector<Phrase>& items = operand.phrase.items.value();
  return items[items.size() == 1 ? 0 : position];
}

/// Applies `operation` to the matching items of the inputs. It may decline.
Folded for_each_item(const Inputs& inputs, std::optional<DType> dtype, auto operation) {
  size_t count = 1;
  for (const Operand& input : inputs) {
    const std::optional<size_t> length = length_of(input);
    if (!length || (*length != 1 && count != 1 && *length != count)) return std::nullopt;
    if (*length != 1) count = *length;
  }
  std::vector<Phrase> results;
  for (size_t position = 0; position < count; ++position) {
    std::vector<Phrase> items;
    for (const Operand& input : inputs) items.push_back(item_of(input, position));
    std::optional<Phrase> result = operation(items);
    if (!result) return std::nullopt;
    results.push_back(*std::move(result));
  }
  const bool is_scalar = std::ranges::all_of(inputs, [](const Operand& input) { return input.is(Number); });
  return is_scalar ? plain(Number, results[0], dtype) : plain(Vector, Phrase::tuple(std::move(results)), dtype);
}

struct Arithmetic {
  std::string_view op;
  size_t arity;
  std::string_view formula;
  bool is_comparison = false;
};

constexpr auto kArithmetic = std::to_array<Arithmetic>({
    {"Abs", 1, "a if is_natural(a) else abs(a)"},
    {"Add", 2, "a + b"},
    {"And", 2, "a and b"},
    {"Div", 2, "a // b if is_natural((a, b)) else int(a / b)"},
    {"Equal", 2, "a == b", true},
    {"Greater", 2, "a > b", true},
    {"GreaterOrEqual", 2, "a >= b", true},
    {"Less", 2, "a < b", true},
    {"LessOrEqual", 2, "a <= b", true},
    {"Max", 2, "maximum(a, b)"},
    {"Min", 2, "minimum(a, b)"},
    {"Mod", 2, "fmod(a, b) if fmod else a % b"},
    {"Mul", 2, "a * b"},
    {"Neg", 1, "-a"},
    {"Not", 1, "not a"},
    {"Or", 2, "a or b"},
    {"Sub", 2, "a - b"},
    {"Where", 3, "b if a else c"},
});

Folded fold_arithmetic(const Arithmetic& row, const Inputs& inputs, const Bindings& arguments) {
  if (inputs.size() != row.arity || !is_countable(inputs.back().phrase.dtype)) return std::nullopt;
  const DType dtype = row.is_comparison ? DType::Bool : inputs.back().phrase.dtype.value();
  const auto is_large = [](const Phrase& item) {
    return item.integer() && !library::fits(*item.integer(), DType::I32);
  };
  return for_each_item(inputs, dtype, [&](const std::vector<Phrase>& items) -> std::optional<Phrase> {
    if (std::ranges::any_of(items, is_large)) return std::nullopt;
    Bindings bindings = arguments;
    for (size_t i = 0; i < items.size(); ++i) bindings[std::string(1, static_cast<char>('a' + i))] = items[i];
    Phrase result = fill(row.formula, bindings);
    return is_large(result) ? std::nullopt : std::optional(std::move(result));
  });
}

Folded cast_to(const Operand& input, const Phrase& target) {
  if (input.is(Tensor) || !target.value) return std::nullopt;
  const DType from = input.phrase.dtype.value();
  const DType to = *target.value->as<DType>();
  if (from == to) return input;
  const bool keeps_lengths = is_countable(from) && is_countable(to) && from != DType::Bool && to != DType::Bool;
  if (keeps_lengths && !length_of(input)) return plain(Vector, input.phrase, to);
  return for_each_item({input}, to, [&](const std::vector<Phrase>& items) -> std::optional<Phrase> {
    if (items[0].value) return Phrase::of(library::to_scalar(*items[0].value, from).cast(to));
    return keeps_lengths ? std::optional(items[0]) : std::nullopt;
  });
}

/// `list[index]`. If that is one item of a list of unknown length, the result shows it.
Phrase part_of(const Phrase& list, const Phrase& index) {
  const Slice* slice = index.value ? index.value->as<Slice>() : nullptr;
  if (slice != nullptr && !list.items && slice->step().is<None>()) {
    const Integer start = library::integer_of(slice->start()).value_or(0);
    const std::optional<Integer> stop = library::integer_of(slice->stop());
    if (start == -1 ? !stop : stop == start + 1) return fill("(x[i],)", {{"x", list}, {"i", Phrase::of(start)}});
  }
  return fill("x[i]", {{"x", list}, {"i", index}});
}

Folded shape(const Inputs& /*inputs*/, const Bindings& arguments) {
  const Phrase index = fill("slices((start,), (end,), None, None)", arguments);
  return plain(Vector, part_of(fill("X.shape", arguments), index), DType::I64);
}

Folded slice(const Inputs& inputs, const Bindings& arguments) {
  if (!inputs[0].is(Vector)) return std::nullopt;
  const Phrase index = fill("slices(starts, ends, (0,), steps)", arguments);
  return index.is_none() ? Folded() : plain(Vector, part_of(inputs[0].phrase, index), inputs[0].phrase.dtype);
}

Folded gather(const Inputs& inputs, const Bindings& /*arguments*/) {
  if (!inputs[0].is(Vector) || inputs.size() != 2) return std::nullopt;
  return for_each_item({inputs[1]}, inputs[0].phrase.dtype, [&](const std::vector<Phrase>& index) {
    return std::optional(part_of(inputs[0].phrase, index[0]));
  });
}

Folded concat(const Inputs& inputs, const Bindings& /*arguments*/) {
  if (!std::ranges::all_of(inputs, [](const Operand& input) { return input.is(Vector); })) return std::nullopt;
  if (std::ssize(inputs) > kLargestRank) return std::nullopt;
  Phrase all = inputs[0].phrase;
  for (const Operand& input : std::span(inputs).subspan(1)) all = fill("a + b", {{"a", all}, {"b", input.phrase}});
  return plain(Vector, all, inputs[0].phrase.dtype);
}

Operand in_form(Operand::Form form, const Operand& single) {
  const Phrase& item = item_of(single, 0);
  return plain(form, form == Number ? item : Phrase::tuple({item}), single.phrase.dtype);
}

Folded unsqueeze(const Inputs& inputs, const Bindings& arguments) {
  const bool adds_one_axis = fill("one(axes)", arguments).integer().has_value();
  return inputs[0].is(Number) && adds_one_axis ? in_form(Vector, inputs[0]) : Folded();
}

Folded squeeze(const Inputs& inputs, const Bindings& arguments) {
  const bool drops_the_axis = fill("0 if axes is None else one(axes)", arguments).integer().has_value();
  return length_of(inputs[0]) == 1 && drops_the_axis ? in_form(Number, inputs[0]) : Folded();
}

Folded reshape(const Inputs& inputs, const Bindings& arguments) {
  const std::string& target = arguments.at("shape").text;
  if (inputs[0].is(Vector) && target == "(-1,)") return inputs[0];
  if (length_of(inputs[0]) != 1 || (target != "()" && target != "(1,)" && target != "(-1,)")) return std::nullopt;
  return in_form(target == "()" ? Number : Vector, inputs[0]);
}

Folded constant_of_shape(const Inputs& /*inputs*/, const Bindings& arguments) {
  const Phrase& lengths = arguments.at("shape");
  const std::optional<DType> dtype = arguments.at("value").dtype;
  if (!is_countable(dtype) || !lengths.items || lengths.items->size() != 1) return std::nullopt;
  if (lengths.items->front().integer().value_or(INT64_MAX) > kLongestVector || !lengths.is_natural) return std::nullopt;
  return plain(Vector, fill("(one(value),) * shape[0]", arguments), dtype);
}

Folded expand(const Inputs& inputs, const Bindings& arguments) {
  return length_of(inputs[0]) == 1 && arguments.at("shape").text == "(1,)" ? in_form(Vector, inputs[0]) : Folded();
}

struct Rule {
  std::string_view op;
  Folded (*fold)(const Inputs&, const Bindings&);
};

constexpr auto kRules = std::to_array<Rule>({
    {"Cast", [](const Inputs& x, const Bindings& all) { return cast_to(x[0], fill("dtype_numbered(to)", all)); }},
    {"CastLike", [](const Inputs& x, const Bindings& all) { return cast_to(x[0], fill("Like.dtype", all)); }},
    {"Concat", concat},
    {"ConstantOfShape", constant_of_shape},
    {"Expand", expand},
    {"Gather", gather},
    {"Identity", [](const Inputs& x, const Bindings&) -> Folded { return x[0]; }},
    {"Reshape", reshape},
    {"Shape", shape},
    {"Size",
     [](const Inputs&, const Bindings& all) -> Folded { return plain(Number, fill("X.size", all), DType::I64); }},
    {"Slice", slice},
    {"Squeeze", squeeze},
    {"Unsqueeze", unsqueeze},
});

}  // namespace

Phrase Operand::as_tensor() const {
  if (is(Tensor)) return phrase;
  const std::string_view dtype = name_of(phrase.dtype.value());
  Phrase tensor = Phrase::name(
      is(Number) ? fmt::format("{}({})", dtype, phrase.text) : fmt::format("array({}, {})", phrase.text, dtype),
      phrase.dtype);
  tensor.shape = std::make_shared<Phrase>(fill(is(Number) ? "()" : "(len(x),)", {{"x", phrase}}));
  return tensor;
}

std::optional<Operand> fold_shape_arithmetic(std::string_view op, const Inputs& inputs, const Bindings& arguments) {
  if (inputs.empty()) return std::nullopt;
  if (const auto* rule = std::ranges::find(kRules, op, &Rule::op); rule != kRules.end())
    return rule->fold(inputs, arguments);
  const auto* row = std::ranges::find(kArithmetic, op, &Arithmetic::op);
  return row == kArithmetic.end() ? std::nullopt : fold_arithmetic(*row, inputs, arguments);
}

}  // namespace tjit::onnx
