#pragma once

// Small ONNX models, written field by field, and run on the reference interpreter.

#include <map>
#include <string>
#include <vector>

#include "core/tensor/result_writer.hpp"
#include "tests/scratch.hpp"

namespace tjit::onnx {

/// The bytes of one or more fields. Joining them with + gives a longer message.
using Fields = std::string;

Fields integer_field(int number, int64_t value);
Fields bytes_field(int number, std::string_view value);
std::vector<std::string> split_arguments(std::string_view text);

/// The value of an expression in the graph language. It may use the names in operands.toml.
HostTensor tensor_of(const std::string& expression);
/// Of a TensorProto: all but the elements.
Fields tensor_header(std::string_view name, const TensorType& type);

// Of a graph.
Fields initializer(std::string_view name, const HostTensor& tensor);
Fields initializer(std::string_view name, const std::string& expression);
/// `type` is such as "f32[batch, 3]".
Fields input(std::string_view name, std::string_view type);
Fields output(std::string_view name);
/// Such as "y, z = Split(x, None, axis=1)", where `axis=@name` refers to an attribute of a function. `extra` is added
/// to the NodeProto, which becomes the field `number`.
Fields node(std::string_view text, const Fields& extra = "", int number = 1);

// Of a node.
Fields attribute(std::string_view name, std::string_view value, int number = 5);
Fields subgraph(std::string_view name, const Fields& graph);

Fields opset(int version, int number = 8);
Fields model(const Fields& graph, int version = 18);

using Tensors = std::map<std::string, HostTensor>;

class Bench : public Scratch {
 public:
  /// The outputs of a model, or of what `tjit import` makes of it.
  Tensors run(const Fields& bytes, const std::vector<NamedTensor>& inputs = {}, bool imports = false) const;
  std::string imported_text(const Fields& bytes) const;
  std::string error(const Fields& bytes, const std::vector<NamedTensor>& inputs = {}) const {
    return error_of([&] { run(bytes, inputs); });
  }
};

/// They must have one type and agree to about four digits.
void check_close(const HostTensor& actual, const HostTensor& expected);

}  // namespace tjit::onnx
