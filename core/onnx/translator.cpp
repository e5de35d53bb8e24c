#include "core/onnx/translator.hpp"

#include <algorithm>
#include <set>

#include "core/frontend/lexer.hpp"
#include "core/support/text.hpp"

namespace tjit::onnx {
namespace {

constexpr int64_t kMostNodes = 1'000'000;
constexpr int kDeepestScope = 64;
/// A plain value is written out wherever it is used, until its text grows longer than this.
constexpr size_t kLongestPlainText = 400;
/// Since this version of the format, an input that has an initializer can be given another value.
constexpr int64_t kIrWithDefaults = 4;

Phrase shaped(Phrase phrase, const Phrase& shape) {
  phrase.shape = std::make_shared<Phrase>(shape);
  return phrase;
}

std::string describe_type(const ValueProto& value) {
  return value.element_type == 0 ? "that is not a tensor" : "of type " + element_type_name(value.element_type);
}

/// Exporters number their values, or call them after the node with a suffix.
std::string readable_name(const NodeProto& node, std::string_view value) {
  constexpr std::string_view kSuffix = "_output_0";
  if (value.ends_with(kSuffix)) value.remove_suffix(kSuffix.size());
  const bool is_number = value.find_first_not_of("0123456789") == std::string_view::npos;
  return is_number ? fmt::format("{}_{}", lower_case(node.op), value) : std::string(value);
}

/// The node, with the attributes of its function's call in the place of references to them.
NodeProto resolved(NodeProto node, const NodeProto& call) {
  std::vector<AttributeProto> attributes;
  for (const AttributeProto& attribute : node.attributes) {
    const AttributeProto* actual = attribute.reference.empty() ? &attribute : call.find(attribute.reference);
    if (actual == nullptr) continue;
    if (actual != &attribute && actual->graph) throw Unsupported("takes a graph from its function's caller");
    attributes.push_back(*actual);
    attributes.back().name = attribute.name;
  }
  node.attributes = std::move(attributes);
  return node;
}

}  // namespace

std::string_view first_output(const NodeProto& node) {
  const auto found = std::ranges::find_if_not(node.outputs, &std::string_view::empty);
  return found == node.outputs.end() ? node.op : *found;
}

Translator::Translator(Model& model) : model_(model) {
  for (const Operator& row : operators()) operators_.emplace(row.name(), &row);
  for (const FunctionProto& function : model.functions()) functions_.emplace(function.signature.op, &function);
}

Translation Translator::run() {
  const GraphProto& graph = model_.graph();
  Scope scope{.opsets = &model_.opsets()};
  std::map<std::string_view, const TensorProto*> initializers;
  for (const TensorProto& tensor : graph.initializers) initializers[tensor.name] = &tensor;

  // What users see gets the first pick of names.
  for (const ValueProto& input : graph.inputs) {
    if (!initializers.contains(input.name)) {
      add_input(input, scope);
    } else if (model_.ir_version() >= kIrWithDefaults) {
      scope.values[input.name] = weight(*initializers[input.name], input.name, true);
    }
  }
  for (const ValueProto& output : graph.outputs) scope.reserved.try_emplace(output.name, script_.claim(output.name));
  add_initializers(graph, scope);
  translate(graph.nodes, scope);
  for (const ValueProto& output : graph.outputs) add_output(output, scope);
  fail_if_unsupported();
  return script_.finish("Imported from ONNX by tjit.");
}

void Translator::add_input(const ValueProto& input, Scope& scope) {
  const std::string name = script_.claim(input.name);
  const std::optional<DType> dtype = dtype_of(input.element_type);
  Phrase& phrase = scope.values[input.name].phrase;
  phrase = Phrase::name(name, dtype);
  if (!dtype) return report("an input " + describe_type(input), fmt::format("'{}'", input.name));
  if (!input.shape) {
    script_.add_input(name, input.name, "");
    phrase = Phrase::name(fmt::format("{}({})", name_of(*dtype), name), dtype);
    return;
  }
  std::vector<Phrase> lengths;
  std::string type;
  for (const ValueProto::Axis& axis : *input.shape) {
    lengths.push_back(length_of(axis, name, lengths.size()));
    type += (type.empty() ? "" : ", ") + lengths.back().text;
  }
  script_.add_input(name, input.name, fmt::format("{}[{}]", name_of(*dtype), type));
  phrase = shaped(phrase, Phrase::tuple(std::move(lengths)));
}

Phrase Translator::length_of(const ValueProto::Axis& axis, const std::string& input, size_t position) {
  if (axis.length >= 0) return Phrase::of(axis.length);
  const bool is_nameless = axis.name.empty() || axis.name == "?" || axis.name == "None";
  if (is_nameless) return {.text = script_.claim(fmt::format("{}_axis_{}", input, position)), .is_natural = true};
  std::string& name = dimensions_[axis.name];
  if (name.empty()) name = script_.claim(axis.name);
  return {.text = name, .is_natural = true};
}

void Translator::add_output(const ValueProto& output, Scope& scope) {
  if (!dtype_of(output.element_type))
    return report("an output " + describe_type(output), fmt::format("'{}'", output.name));
  // A model may list an output twice.
  if (const auto entry = scope.reserved.extract(output.name))
    script_.add_output(entry.mapped(), output.name, look_up(output.name, scope).as_tensor().text);
}

void Translator::add_initializers(const GraphProto& graph, Scope& scope) {
  for (const TensorProto& tensor : graph.initializers) {
    if (!scope.values.contains(tensor.name)) scope.values[tensor.name] = constant(tensor, tensor.name);
  }
}

Operand Translator::constant(const TensorProto& tensor, std::string_view name) {
  const std::optional<DType> dtype = dtype_of(tensor.element_type);
  const bool is_small = tensor.shape.empty() || (tensor.shape.size() == 1 && tensor.shape[0] <= kLongestVector);
  if (!dtype || !is_small) return weight(tensor, name, false);
  const HostTensor data = model_.locate(tensor, "").read();
  if (tensor.shape.empty()) return {Phrase::of(data.at(0)), Operand::Form::Number};
  std::vector<Phrase> items;
  for (int64_t i = 0; i < tensor.shape[0]; ++i) items.push_back(Phrase::of(data.at(i)));
  return {Phrase::tuple(std::move(items)).with_dtype(dtype), Operand::Form::Vector};
}

Operand Translator::weight(const TensorProto& tensor, std::string_view name, bool is_input) {
  const std::string identifier = script_.claim(name);
  const std::optional<DType> dtype = dtype_of(tensor.element_type);
  if (dtype) {
    script_.add_weight(model_.locate(tensor, identifier), is_input ? name : identifier);
  } else {
    report("a constant of type " + element_type_name(tensor.element_type), fmt::format("'{}'", name));
  }
  return {
      shaped(Phrase::name(identifier, dtype), Phrase::of(Value::tuple({tensor.shape.begin(), tensor.shape.end()})))};
}

Operand Translator::look_up(std::string_view name, const Scope& scope) const {
  if (name.empty()) return {};
  for (const Scope* at = &scope; at != nullptr; at = at->outer) {
    if (const auto found = at->values.find(name); found != at->values.end()) return found->second;
  }
  model_.fail_damaged(fmt::format("it uses the value '{}' before any node gives it", name));
}

void Translator::translate(const std::vector<NodeProto>& nodes, Scope& scope) {
  if (scope.depth > kDeepestScope)
    fail("{}: functions and subgraphs nest deeper than {}, which is the limit", model_.path(), kDeepestScope);
  for (const NodeProto& node : nodes) translate(node, scope);
}

void Translator::translate(const NodeProto& node, Scope& scope) {
  if (++node_count_ > kMostNodes) fail("{} has more than {} nodes, which is the limit", model_.path(), kMostNodes);
  Operands inputs;
  for (const std::string_view name : node.inputs) inputs.push_back(look_up(name, scope));
  Operands results;
  try {
    results = scope.call != nullptr ? results_of(resolved(node, *scope.call), inputs, scope)
                                    : results_of(node, inputs, scope);
    for (size_t i = results.size(); i < node.outputs.size(); ++i) {
      if (!node.outputs[i].empty())
        throw Unsupported("has more than " + counted(std::ssize(results), "output", "outputs"));
    }
  } catch (const Unsupported& problem) {
    const std::string_view reason = problem.what();
    report(node.full_op() + (reason.empty() ? "" : fmt::format(" that {}", reason)),
           fmt::format("'{}'", node.name.empty() ? first_output(node) : node.name));
    results.assign(node.outputs.size(), {Phrase::name("unknown")});
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!node.outputs[i].empty()) scope.values[node.outputs[i]] = named(std::move(results[i]), node, i, scope);
  }
}

Translator::Operands Translator::results_of(const NodeProto& node, const Operands& inputs, Scope& scope) {
  for (auto [at, end] = functions_.equal_range(node.op); at != end; ++at) {
    const NodeProto& signature = at->second->signature;
    if (signature.domain == node.domain && signature.overload == node.overload)
      return call(*at->second, node, inputs, scope);
  }
  const std::string op = node.full_op();
  const auto version = scope.opsets->find(node.domain);
  const int64_t opset = version == scope.opsets->end() ? 0 : version->second;
  if (node.domain.empty() && (opset < kOldestOpset || opset > kNewestOpset))
    throw Unsupported(fmt::format("is of opset {}, where tjit knows {} to {}", opset, kOldestOpset, kNewestOpset));

  if (op == "If") return branch(node, inputs, scope);
  if (op == "Loop") return loop(node, inputs, scope);
  if (op == "Scan" && opset == 8) throw Unsupported("has the batch axis of opset 8");
  if (op == "Scan") return scan(node, inputs, scope);
  if (op == "Constant") {
    if (node.attributes.size() != 1 || !node.attributes[0].strings.empty()) throw Unsupported("is not of numbers");
    return {value_of(node.attributes[0], node)};
  }
  const Operator* row = nullptr;
  for (auto [at, end] = operators_.equal_range(op); at != end; ++at) {
    if (at->second->since <= opset) row = at->second;
  }
  if (row == nullptr) throw Unsupported("");
  return apply(*row, node, inputs, opset);
}

/// A tensor gets a line of its own, unless it is only another name for one.
Operand Translator::named(Operand operand, const NodeProto& node, size_t output, Scope& scope) {
  const std::string_view value = node.outputs[output];
  Phrase& phrase = operand.phrase;
  if (operand.is(Operand::Form::Tensor) ? is_identifier(phrase.text) || phrase.is_none()
                                        : phrase.text.size() <= kLongestPlainText)
    return operand;
  if (scope.values.contains(value)) model_.fail_damaged(fmt::format("two nodes give the value '{}'", value));
  if (operand.is(Operand::Form::Tensor) && scope.reserved.contains(value)) {
    script_.add_node(scope.reserved[value], phrase.text);
    return {Phrase::name(scope.reserved[value], phrase.dtype)};
  }
  return {define(readable_name(node, value), phrase), operand.form};
}

Phrase Translator::define(std::string_view wanted, const Phrase& phrase) {
  std::string name = script_.claim(wanted);
  script_.add_node(name, phrase.text);
  return {.text = std::move(name), .dtype = phrase.dtype, .is_natural = phrase.is_natural};
}

void Translator::report(const std::string& problem, std::string place) {
  problems_[problem].push_back(std::move(place));
}

void Translator::fail_if_unsupported() const {
  if (problems_.empty()) return;
  std::string lines;
  for (const auto& [problem, places] : problems_) lines += fmt::format("\n  {}, at {}", problem, listing(places));
  fail("{} needs what tjit does not support:{}", model_.path(), lines);
}

}  // namespace tjit::onnx
