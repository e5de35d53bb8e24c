#include "core/onnx/shorthands.hpp"

#include <algorithm>
#include <array>

#include "core/onnx/model.hpp"
#include "core/support/text.hpp"

namespace tjit::onnx {
namespace {

using Phrases = std::vector<Phrase>;

Phrase refuse(const Phrases& reason) { throw Unsupported(*reason[0].value.value().as<std::string>()); }

Phrase dtype_numbered(const Phrases& code) {
  const int64_t number = code[0].integer().value_or(0);
  const std::optional<DType> dtype = dtype_of(number);
  if (!dtype) throw Unsupported("has the element type " + element_type_name(number));
  return Phrase::of(*dtype);
}

Phrase one(const Phrases& list) {
  const bool is_single = list[0].items && list[0].items->size() == 1;
  return is_single ? list[0].items->front().with_dtype(list[0].dtype) : list[0];
}

Phrase brief(const Phrases& list) {
  const Phrases items = list[0].items.value_or(Phrases{});
  const auto is_like_first = [&](const Phrase& item) { return !item.items && item.text == items[0].text; };
  return !items.empty() && std::ranges::all_of(items, is_like_first) ? items[0] : list[0];
}

Phrase pairs(const Phrases& list) {
  const Phrases items = list[0].items.value_or(Phrases(1));
  if (items.size() % 2 != 0) throw Unsupported("has pads that do not come in pairs");
  Phrase all = brief(list);
  if (!all.items) return all;
  Phrases result;
  for (size_t i = 0; i < items.size() / 2; ++i)
    result.push_back(Phrase::tuple({items[i], items[items.size() / 2 + i]}));
  return Phrase::tuple(std::move(result));
}

Phrase without_zeros(const Phrases& arguments) {
  Phrases shape = arguments[1].items.value();
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis].integer() == 0)
      shape[axis] = fill("X.shape[axis]", {{"X", arguments[0]}, {"axis", Phrase::of(axis)}});
  }
  return Phrase::tuple(std::move(shape));
}

Phrase functions_named(const Phrases& names) {
  Phrases functions;
  for (const Phrase& name : names[0].items.value_or(names)) {
    if (name.text != "'Sigmoid'" && name.text != "'Tanh'" && name.text != "'Relu'")
      throw Unsupported("has the activation " + name.text);
    functions.push_back(Phrase::name(lower_case(name.text.substr(1, name.text.size() - 2))));
  }
  return Phrase::tuple(std::move(functions));
}

/// `start:stop:step`, without the parts that change nothing.
Phrase slice_of(const Phrase& start, const Phrase& stop, const Phrase& step) {
  const bool is_plain = step.integer() == 1;
  const Bindings parts{
      {"start", is_plain && (start.integer() == 0 || start.integer() == INT64_MIN) ? Phrase::none() : start},
      {"stop", is_plain && stop.integer() == INT64_MAX ? Phrase::none() : stop},
      {"step", is_plain ? Phrase::none() : step}};
  const Expression& subscript = parsed("X[start:stop:step]");
  return fill(subscript, subscript[subscript.root()].operands[1], parts);
}

/// Slice's starts, ends, axes and steps as one index, or None if too little is known of them.
Phrase slices(const Phrases& arguments) {
  if (!arguments[0].items) return Phrase::none();
  const int64_t count = std::ssize(*arguments[0].items);
  const Phrase axes = arguments[2].is_none() ? Phrase::of(Progression{.count = count}) : arguments[2];
  const Phrase steps = arguments[3].is_none() ? Phrase::of(Progression{1, 0, count}) : arguments[3];
  for (const Phrase* list : {&arguments[1], &axes, &steps}) {
    if (!list->items || std::ssize(*list->items) != count) return Phrase::none();
  }

  std::map<int64_t, Phrase> by_axis;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t axis = (*axes.items)[i].integer().value_or(kLargestRank);
    if (axis >= kLargestRank || axis < -kLargestRank) return Phrase::none();
    by_axis[axis] = slice_of((*arguments[0].items)[i], (*arguments[1].items)[i], (*steps.items)[i]);
  }
  if (by_axis.empty()) return {":"};
  const int64_t first = by_axis.begin()->first;
  const int64_t last = by_axis.rbegin()->first;
  if (first < 0 && last >= 0) return Phrase::none();
  if (first == 0 && last == 0) return by_axis[0];
  std::string text = first < 0 ? "..." : "";
  for (int64_t axis = std::min<int64_t>(first, 0); axis <= std::max<int64_t>(last, -1); ++axis)
    text += (text.empty() ? "" : ", ") + (by_axis.contains(axis) ? by_axis[axis].text : ":");
  return {text};
}

struct Primitive {
  std::string_view name;
  Phrase (*expand)(const Phrases&);
};

constexpr auto kPrimitives = std::to_array<Primitive>({
    // What is known so far. Where these say no, a formula must still be right for any value.
    {"is_float", [](const Phrases& x) { return Phrase::of(x[0].dtype && is_float(*x[0].dtype)); }},
    {"is_known", [](const Phrases& x) { return Phrase::of(x[0].value.has_value()); }},
    {"is_listed", [](const Phrases& x) { return Phrase::of(x[0].items.has_value()); }},
    {"is_natural", [](const Phrases& x) { return Phrase::of(x[0].is_natural); }},

    {"refuse", refuse},                    // Reports the node as unsupported.
    {"dtype_numbered", dtype_numbered},    // The dtype of an ONNX element type.
    {"one", one},                          // The item of a list of one; anything else as it is.
    {"brief", brief},                      // One number for a list of equal ones.
    {"pairs", pairs},                      // (before, after) pairs from ONNX's befores and then afters.
    {"without_zeros", without_zeros},      // Reshape's shape, in which 0 copies a length of the tensor.
    {"functions_named", functions_named},  // A recurrent operator's activations.
    {"slices", slices},
});

struct Macro {
  std::string_view signature;
  std::string_view formula;
};

constexpr auto kMacros = std::to_array<Macro>({
    // Converts a result whose dtype is that of X.
    {"typed(result, X, dtype)", "result if is_known(X.dtype == dtype) and X.dtype == dtype else astype(result, dtype)"},
    // Integers widen in sums and become floats in means, where ONNX keeps their type.
    {"kept(result, X)", "result if is_float(X) else astype(result, X.dtype)"},
    {"exact(number)", "astype(one(number), number.dtype) if is_float(number) else one(number)"},
    {"scaled(factor, X)", "X if factor == 1 else factor * X"},
    {"plus(X, Y)", "X if Y is None else X + Y"},
    {"chosen_dtype(code, otherwise)", "otherwise if code is None or code == 0 else dtype_numbered(code)"},
    {"combined(f)", "X if len(Rest) == 0 else f(X, Rest[0]) if len(Rest) == 1 else fold(f, X, Rest)"},
    {"axes_from(axis)", "brief(range(axis, 0)) if axis < 0 else tuple(range(axis, X.ndim))"},
    {"softmax_axes()", "(-1 if axis is None else axis) if opset >= 13 else axes_from(1 if axis is None else axis)"},
    {"reduced(f, operand)", "f(operand, axis=reduced_axes(), keepdims=keepdims != 0)"},
    {"reduced_axes()", "(() if noop_with_empty_axes else None) if axes is None or len(axes) == 0 else one(axes)"},
    {"position(f)",
     "X.shape[axis] - 1 - f(flip(X, axis), axis=axis, keepdims=keepdims != 0) if select_last_index else "
     "f(X, axis=axis, keepdims=keepdims != 0)"},
    {"spatial_axes()", "tuple(range(2, X.ndim))"},
    {"window_padding(taps)",
     "'same' if auto_pad == 'SAME_UPPER' else window_pads(X, taps, strides, dilations, pads, auto_pad) if "
     "auto_pad == 'SAME_LOWER' else 0 if auto_pad == 'VALID' or pads is None else pairs(pads)"},
    {"convolved(Input, Weight, Bias)",
     "conv(Input, Weight, bias=Bias, stride=brief(strides), padding=window_padding(W.shape[2:]), "
     "dilation=brief(dilations), groups=group)"},
    {"peaks()",
     "max_pool(X, kernel_shape, stride=brief(strides), padding=window_padding(kernel_shape), "
     "ceil_mode=ceil_mode != 0, dilation=brief(dilations))"},
    {"averaged(Input, counts_padding)",
     "avg_pool(Input, kernel_shape, stride=brief(strides), padding=window_padding(kernel_shape), "
     "ceil_mode=ceil_mode != 0, count_include_pad=counts_padding, dilation=brief(dilations))"},
    {"offset(Q, Zero)", "i32(Q) if Zero is None else i32(Q) - Zero"},
    {"recurrence(cell, first, extra, usual)",
     "recurrent(cell, X, W, R, B, Lengths, first, extra, functions_named(activations or usual), "
     "direction=direction, batch_first=layout != 0, limit=clip)"},
    {"cosine_window(c0, c1, c2)",
     "astype(cosine_sum(int(one(size)), periodic != 0, c0, c1, c2), dtype_numbered(output_datatype))"},
    {"random_seed()", "refuse('draws random numbers inside a loop') if in_loop else (node_number, int(seed))"},
    {"normal_values(shape, dtype)", "scaled(scale, normal(shape, random_seed(), dtype=dtype)) + mean"},
    {"uniform_values(shape, dtype)", "scaled(high - low, uniform(shape, random_seed(), dtype=dtype)) + low"},
});

}  // namespace

std::optional<Phrase> expand_shorthand(std::string_view name, const Phrases& arguments, const Bindings& bindings) {
  const auto* primitive = std::ranges::find(kPrimitives, name, &Primitive::name);
  if (primitive != kPrimitives.end()) return primitive->expand(arguments);

  const auto name_of_macro = [](const Macro& row) { return row.signature.substr(0, row.signature.find('(')); };
  const auto* macro = std::ranges::find(kMacros, name, name_of_macro);
  if (macro == kMacros.end()) return std::nullopt;
  const Expression& signature = parsed(macro->signature);
  const std::vector<int>& parameters = signature[signature.root()].operands;
  Bindings inner = bindings;
  for (size_t i = 0; i < parameters.size(); ++i) inner[signature[parameters[i]].name] = arguments.at(i);
  return fill(macro->formula, inner);
}

}  // namespace tjit::onnx
