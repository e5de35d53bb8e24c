#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/onnx/model.hpp"
#include "core/onnx/operand.hpp"
#include "core/onnx/operators.hpp"
#include "core/onnx/script.hpp"

namespace tjit::onnx {

/// Writes a model as a script, node by node. It goes on past whatever is unsupported, so as to report all of it.
class Translator {
 public:
  explicit Translator(Model& model);
  Translation run();

 private:
  using Operands = std::vector<Operand>;

  /// The values of a graph, or of one call of a function.
  struct Scope {
    const Scope* outer = nullptr;
    const Opsets* opsets = nullptr;
    const NodeProto* call = nullptr;  ///< In a function, its call, with the defaults among the attributes.
    int depth = 0;
    std::unordered_map<std::string_view, Operand> values;
    /// The identifiers that are kept for the model's outputs.
    std::unordered_map<std::string_view, std::string> reserved;

    Scope inner() const { return {this, opsets, call, depth + 1}; }
  };

  /// A Loop or a Scan. Its body becomes a function that `fold` applies to a tuple of all that it carries.
  struct Repetition {
    Phrase count;
    Phrase condition;  ///< None if nothing can end it early.
    Operands states;
  };

  // translator.cpp
  void add_input(const ValueProto& input, Scope& scope);
  void add_output(const ValueProto& output, Scope& scope);
  Phrase length_of(const ValueProto::Axis& axis, const std::string& input, size_t position);
  void add_initializers(const GraphProto& graph, Scope& scope);
  Operand constant(const TensorProto& tensor, std::string_view name);
  Operand weight(const TensorProto& tensor, std::string_view name, bool is_input);
  Operand look_up(std::string_view name, const Scope& scope) const;
  void translate(const std::vector<NodeProto>& nodes, Scope& scope);
  void translate(const NodeProto& node, Scope& scope);
  Operands results_of(const NodeProto& node, const Operands& inputs, Scope& scope);
  Operand named(Operand operand, const NodeProto& node, size_t output, Scope& scope);
  Phrase define(std::string_view wanted, const Phrase& phrase);
  void report(const std::string& problem, std::string place);
  void fail_if_unsupported() const;

  // calls.cpp
  Operand value_of(const AttributeProto& attribute, const NodeProto& node);
  Bindings bind(const Operator& row, const NodeProto& node, const Operands& inputs);
  Operands apply(const Operator& row, const NodeProto& node, const Operands& inputs, int64_t opset);

  // control_flow.cpp
  Operands call(const FunctionProto& function, const NodeProto& node, const Operands& inputs, const Scope& scope);
  Operands inline_graph(const GraphProto& graph, const Operands& inputs, const Scope& scope);
  Operands branch(const NodeProto& node, const Operands& inputs, const Scope& scope);
  Operands loop(const NodeProto& node, const Operands& inputs, const Scope& scope);
  Operands scan(const NodeProto& node, const Operands& inputs, const Scope& scope);
  /// The last states, and then a tuple of the iterations' values for each further output of the body. `body`
  /// translates it from the states and the iteration's number, and gives the next condition, states and values.
  Operands repeat(const NodeProto& node, const Repetition& repetition,
                  const std::function<Operands(Operands, const Operand&)>& body);

  Model& model_;
  Script script_;
  std::map<std::string_view, std::string> dimensions_;
  std::multimap<std::string_view, const Operator*> operators_;
  std::multimap<std::string_view, const FunctionProto*> functions_;
  int64_t node_count_ = 0;
  /// Where each thing that is unsupported occurs.
  std::map<std::string, std::vector<std::string>> problems_;
};

/// The name of the value that a node's first result is called after.
std::string_view first_output(const NodeProto& node);

}  // namespace tjit::onnx
