// Local functions and branches are written out in place. The body of a loop becomes a function.

#include <algorithm>

#include "core/graph/formula.hpp"
#include "core/onnx/translator.hpp"

namespace tjit::onnx {
namespace {

const GraphProto& graph_in(const NodeProto& node, std::string_view attribute) {
  const AttributeProto* found = node.find(attribute);
  if (found == nullptr || !found->graph) throw Unsupported(fmt::format("lacks its '{}'", attribute));
  return *found->graph;
}

/// An item of a list of integers, which are 0 if they are not given.
int64_t setting(const NodeProto& node, std::string_view attribute, size_t position) {
  const AttributeProto* found = node.find(attribute);
  const bool is_given =
      found != nullptr && position < found->numbers.size() && !is_float(found->numbers[position].dtype);
  return is_given ? found->numbers[position].as_int() : 0;
}

/// A count or a condition as a plain number. A tensor is read at compile time.
Phrase plain_scalar(const Operand& operand) {
  if (operand.is(Operand::Form::Number) || operand.phrase.is_none()) return operand.phrase;
  return fill("one(x) if is_listed(x) and len(x) == 1 else int(reshape(x, ()))", {{"x", operand.phrase}});
}

Phrase item_at(const Phrase& tuple, size_t position) {
  return fill("x[i]", {{"x", tuple}, {"i", Phrase::of(static_cast<int64_t>(position))}});
}

bool is_always_true(const Phrase& condition) {
  return condition.is_none() || (condition.value && is_true(*condition.value));
}

}  // namespace

Translator::Operands Translator::call(const FunctionProto& function, const NodeProto& node, const Operands& inputs,
                                      const Scope& scope) {
  const NodeProto& signature = function.signature;
  if (inputs.size() > signature.inputs.size()) throw Unsupported(fmt::format("has {} inputs", inputs.size()));
  const NodeProto call{.attributes = joined(node.attributes, signature.attributes)};
  Scope inner{.opsets = &function.opsets, .call = &call, .depth = scope.depth + 1};
  for (size_t i = 0; i < signature.inputs.size(); ++i)
    inner.values[signature.inputs[i]] = i < inputs.size() ? inputs[i] : Operand{};
  translate(function.nodes, inner);
  Operands results;
  for (const std::string_view output : signature.outputs) results.push_back(look_up(output, inner));
  return results;
}

Translator::Operands Translator::inline_graph(const GraphProto& graph, const Operands& inputs, const Scope& scope) {
  Scope inner = scope.inner();
  for (size_t i = 0; i < inputs.size(); ++i) inner.values[graph.inputs[i].name] = inputs[i];
  add_initializers(graph, inner);
  translate(graph.nodes, inner);
  Operands results;
  for (const ValueProto& output : graph.outputs) results.push_back(look_up(output.name, inner));
  return results;
}

/// A branch that is not taken does no harm: an error in a node counts only if the node is used.
Translator::Operands Translator::branch(const NodeProto& node, const Operands& inputs, const Scope& scope) {
  if (inputs.size() != 1 || inputs[0].phrase.is_none()) throw Unsupported("lacks its condition");
  const Phrase condition = plain_scalar(inputs[0]);
  const auto side = [&](bool holds) {
    return inline_graph(graph_in(node, holds ? "then_branch" : "else_branch"), {}, scope);
  };
  if (condition.value) return side(is_true(*condition.value));

  Operands results = side(true);
  const Operands others = side(false);
  results.resize(std::min(results.size(), others.size()));
  for (size_t i = 0; i < results.size(); ++i) {
    const Bindings parts{{"a", results[i].as_tensor()}, {"b", others[i].as_tensor()}, {"condition", condition}};
    results[i] = {fill("a if condition else b", parts).with_dtype(results[i].phrase.dtype)};
  }
  return results;
}

Translator::Operands Translator::repeat(const NodeProto& node, const Repetition& repetition,
                                        const std::function<Operands(Operands, const Operand&)>& body) {
  const std::string function = script_.claim(fmt::format("{}_body", first_output(node)));
  const Phrase carried = Phrase::name(script_.claim("carried"));
  const Phrase iteration{.text = script_.claim("iteration"), .dtype = DType::I64, .is_natural = true};
  script_.open_function({carried.text, iteration.text});

  // The tuple holds the condition, the states, what has been collected, and the outer locals that the body uses.
  std::vector<Phrase> first{repetition.condition.is_none() ? Phrase::of(true) : repetition.condition};
  Operands states;
  for (const Operand& state : repetition.states) {
    states.push_back({define("state", item_at(carried, first.size()).with_dtype(state.phrase.dtype))});
    first.push_back(state.as_tensor());
  }
  const Operands results = body(states, {iteration, Operand::Form::Number});
  std::vector<Phrase> next{repetition.condition.is_none() ? first[0] : plain_scalar(results[0])};
  for (const Operand& result : std::span(results).subspan(1)) {
    const bool is_state = next.size() <= states.size();
    if (!is_state) first.push_back(Phrase::tuple({}));
    next.push_back(
        fill(is_state ? "x" : "before + (x,)", {{"x", result.as_tensor()}, {"before", item_at(carried, next.size())}}));
  }
  for (const std::string& name : script_.captured_names(Phrase::tuple(next).text)) {
    script_.add_node(name, item_at(carried, next.size()).text);
    first.push_back(Phrase::name(name));
    next.push_back(first.back());
  }
  const bool may_stop = !is_always_true(first[0]) || !is_always_true(next[0]);
  const Bindings parts{{"next", Phrase::tuple(next)}, {"carried", carried}};
  script_.close_function(function, fill(may_stop ? "next if carried[0] else carried" : "next", parts).text);

  const Phrase folded{
      fmt::format("fold({}, {}, range({}))", function, Phrase::tuple(first).text, repetition.count.text)};
  const Phrase last = define(fmt::format("{}_all", first_output(node)), folded);
  Operands outputs;
  for (size_t i = 1; i < results.size(); ++i) outputs.push_back({item_at(last, i).with_dtype(results[i].phrase.dtype)});
  return outputs;
}

Translator::Operands Translator::loop(const NodeProto& node, const Operands& inputs, const Scope& scope) {
  const GraphProto& graph = graph_in(node, "body");
  if (inputs.size() < 2 || graph.inputs.size() != inputs.size() || graph.outputs.size() < inputs.size() - 1)
    throw Unsupported("does not match its body");
  if (inputs[0].phrase.is_none()) throw Unsupported("has no trip count");
  const Repetition repetition{plain_scalar(inputs[0]), plain_scalar(inputs[1]), {inputs.begin() + 2, inputs.end()}};
  Operands outputs = repeat(node, repetition, [&](const Operands& states, const Operand& iteration) {
    const Operand is_running{Phrase::of(true).with_dtype(DType::Bool), Operand::Form::Number};
    return inline_graph(graph, joined({iteration, is_running}, states), scope);
  });
  for (Operand& output : std::span(outputs).subspan(repetition.states.size()))
    output.phrase = fill("stack(x)", {{"x", output.phrase}}).with_dtype(output.phrase.dtype);
  return outputs;
}

Translator::Operands Translator::scan(const NodeProto& node, const Operands& inputs, const Scope& scope) {
  const GraphProto& graph = graph_in(node, "body");
  const int64_t scanned = setting(node, "num_scan_inputs", 0);
  if (scanned < 1 || scanned > std::ssize(inputs) || graph.inputs.size() != inputs.size() ||
      graph.outputs.size() < inputs.size() - scanned) {
    throw Unsupported("does not match its body");
  }
  const size_t state_count = inputs.size() - scanned;
  const auto parts_of = [&](std::string_view side, size_t position, const Phrase& x) {
    return Bindings{{"x", x},
                    {"axis", Phrase::of(setting(node, fmt::format("scan_{}_axes", side), position))},
                    {"is_reversed", Phrase::of(setting(node, fmt::format("scan_{}_directions", side), position))}};
  };
  const Repetition repetition{fill("x.shape[axis]", parts_of("input", 0, inputs[state_count].as_tensor())),
                              Phrase::none(),
                              {inputs.begin(), inputs.end() - scanned}};
  Operands outputs = repeat(node, repetition, [&](Operands arguments, const Operand& iteration) {
    for (size_t i = state_count; i < inputs.size(); ++i) {
      Bindings parts = parts_of("input", i - state_count, inputs[i].as_tensor());
      parts["i"] = iteration.phrase;
      const Phrase row = fill("take(x, -1 - i if is_reversed else i, axis=axis)", parts);
      arguments.push_back({define(graph.inputs[i].name, row.with_dtype(inputs[i].phrase.dtype))});
    }
    return joined(Operands(1), inline_graph(graph, arguments, scope));
  });
  for (size_t i = state_count; i < outputs.size(); ++i) {
    Phrase& rows = outputs[i].phrase;
    rows = fill("stack(x[::-1] if is_reversed else x, axis=axis)", parts_of("output", i - state_count, rows))
               .with_dtype(rows.dtype);
  }
  return outputs;
}

}  // namespace tjit::onnx
