// Matches a node to its operator's row, and fills in the row's formula.

#include <algorithm>
#include <cctype>

#include "core/onnx/translator.hpp"

namespace tjit::onnx {
namespace {

using Form = Operand::Form;

/// A parameter of a row.
struct Parameter {
  std::string name;
  bool takes_the_rest = false;
  std::vector<Phrase> choices;  ///< None, the default, or the default and then the other values that are supported.
};

void collect_choices(const Expression& signature, int position, std::vector<Phrase>& choices) {
  const Term& term = signature[position];
  if (term.kind != Term::Kind::Binary) return choices.push_back(fill(signature, position, {}));
  for (const int operand : term.operands) collect_choices(signature, operand, choices);
}

const std::vector<Parameter>& parameters_of(const Operator& row) {
  thread_local std::map<const Operator*, std::vector<Parameter>> known;
  std::vector<Parameter>& parameters = known[&row];
  if (!parameters.empty()) return parameters;
  const std::string_view own = row.signature.substr(row.name().size(), row.signature.size() - row.name().size() - 1);
  const Expression& signature = parsed(fmt::format("f{}, {})", own, row.attributes));
  for (const int position : signature[signature.root()].operands) {
    const Term& term = signature[position];
    const bool is_starred = term.kind == Term::Kind::Starred;
    parameters.push_back({is_starred ? signature[term.operands[0]].name : term.name, is_starred});
    if (term.kind == Term::Kind::Keyword) collect_choices(signature, term.operands[0], parameters.back().choices);
  }
  return parameters;
}

/// Spells each operand as its parameter's name asks.
Bindings spelled(const std::map<std::string, Operand>& operands) {
  const auto is_tensor = [&](const char* name) {
    return operands.contains(name) && !operands.at(name).is(Form::Number) && !operands.at(name).phrase.is_none();
  };
  Bindings bindings;
  for (const auto& [name, operand] : operands) {
    const bool is_number = operand.is(Form::Number);
    const bool is_plain = name == "a"   ? is_number && is_tensor("b")
                          : name == "b" ? is_number
                                        : std::islower(static_cast<unsigned char>(name[0])) != 0;
    bindings[name] = is_plain ? operand.phrase : operand.as_tensor();
  }
  return bindings;
}

Phrase tensors_in(std::span<const Operand> operands) {
  std::vector<Phrase> tensors;
  for (const Operand& operand : operands) tensors.push_back(operand.as_tensor());
  return Phrase::tuple(std::move(tensors));
}

void check_or_default(const Parameter& parameter, Operand& operand) {
  if (operand.phrase.is_none()) {
    if (parameter.choices.empty()) throw Unsupported(fmt::format("lacks its '{}'", parameter.name));
    operand.phrase = parameter.choices[0];
  }
  if (parameter.choices.size() > 1 && std::ranges::count(parameter.choices, operand.phrase.text, &Phrase::text) == 0)
    throw Unsupported(fmt::format("has {}={}", parameter.name, operand.phrase.text));
}

std::optional<DType> dtype_in(const Phrase& phrase) {
  return phrase.value && phrase.value->is<DType>() ? std::optional(*phrase.value->as<DType>()) : std::nullopt;
}

}  // namespace

Operand Translator::value_of(const AttributeProto& attribute, const NodeProto& node) {
  using Type = AttributeProto::Type;
  std::vector<Phrase> items;
  for (const Scalar number : attribute.numbers) items.push_back(Phrase::of(number));
  for (const std::string_view text : attribute.strings) items.push_back(Phrase::of(std::string(text)));
  switch (attribute.type) {
    case Type::Tensor: return constant(*attribute.tensor, first_output(node));
    case Type::Float:
    case Type::Int: return {items[0], Form::Number};
    case Type::Floats: return {Phrase::tuple(std::move(items)).with_dtype(DType::F32), Form::Vector};
    case Type::Ints: return {Phrase::tuple(std::move(items)).with_dtype(DType::I64), Form::Vector};
    case Type::String: return {items[0]};
    case Type::Strings: return {Phrase::tuple(std::move(items))};
    default: throw Unsupported(fmt::format("has an attribute '{}' of an unknown kind", attribute.name));
  }
}

Bindings Translator::bind(const Operator& row, const NodeProto& node, const Operands& inputs) {
  const std::vector<Parameter>& parameters = parameters_of(row);
  std::map<std::string, Operand> operands;
  std::span<const Operand> rest = inputs;
  for (const Parameter& parameter : parameters) {
    const size_t count = parameter.takes_the_rest ? rest.size() : std::min<size_t>(rest.size(), 1);
    operands[parameter.name] = parameter.takes_the_rest ? Operand{tensors_in(rest)} : count > 0 ? rest[0] : Operand{};
    rest = rest.subspan(count);
  }
  if (!rest.empty()) throw Unsupported(fmt::format("has {} inputs", inputs.size()));
  for (const AttributeProto& attribute : node.attributes) {
    const auto found = operands.find(std::string(attribute.name));
    if (found == operands.end() || !found->second.phrase.is_none())
      throw Unsupported(fmt::format("has the attribute '{}'", attribute.name));
    found->second = value_of(attribute, node);
  }
  for (const Parameter& parameter : parameters) check_or_default(parameter, operands[parameter.name]);
  return spelled(operands);
}

Translator::Operands Translator::apply(const Operator& row, const NodeProto& node, const Operands& inputs,
                                       int64_t opset) {
  Bindings bindings = bind(row, node, inputs);
  bindings.insert({{"opset", Phrase::of(opset)},
                   {"outputs", Phrase::of(std::ssize(node.outputs))},
                   {"node_number", Phrase::of(node_count_)},
                   {"in_loop", Phrase::of(script_.is_in_function())}});
  Phrase result;
  Phrase dtypes;
  try {
    if (std::optional<Operand> plain = fold_shape_arithmetic(row.name(), inputs, bindings)) return {*std::move(plain)};
    result = fill(row.formula, bindings);
    if (!row.dtypes.empty()) dtypes = fill(row.dtypes, bindings);
  } catch (const Unsupported&) {
    throw;
  } catch (const Error& error) {
    if (error.status() != ExitStatus::BadInput) throw;
    throw Unsupported(fmt::format("has arguments that make no sense ({})", error.what()));
  }
  if (row.dtypes.empty()) return {{result.with_dtype(inputs.empty() ? std::nullopt : inputs[0].phrase.dtype)}};
  if (!dtypes.items) return {{result.with_dtype(dtype_in(dtypes))}};

  if (!result.items) result = define(fmt::format("{}_all", first_output(node)), result);
  Operands results;
  for (const Phrase& dtype : *dtypes.items) {
    const Phrase item = fill("all[i]", {{"all", result}, {"i", Phrase::of(std::ssize(results))}});
    results.push_back({item.with_dtype(dtype_in(dtype))});
  }
  return results;
}

}  // namespace tjit::onnx
