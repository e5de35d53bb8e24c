#pragma once

// The messages of an ONNX file, as far as tjit needs them. Their texts and weights are views of the mapped file.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor/storage.hpp"
#include "core/tensor/stored_tensor.hpp"

namespace tjit::onnx {

/// The version of each operator set that is in use, by domain. The standard domain is "".
using Opsets = std::map<std::string_view, int64_t>;

struct TensorProto {
  std::string_view name;
  int64_t element_type = 0;
  Shape shape;
  // The elements are in one of these three.
  std::string_view raw;
  std::vector<uint64_t> words;
  std::map<std::string_view, std::string_view> external;
};

/// An input or an output of a graph.
struct ValueProto {
  struct Axis {
    int64_t length = -1;
    std::string_view name;
  };

  std::string_view name;
  int64_t element_type = 0;  ///< 0 for anything but a tensor.
  std::optional<std::vector<Axis>> shape;
};

struct GraphProto;

struct AttributeProto {
  /// As ONNX numbers them.
  enum class Type : uint8_t { Other, Float, Int, String, Tensor, Graph, Floats, Ints, Strings };

  std::string_view name;
  std::string_view reference;  ///< In a function, the attribute of its call that this one stands for.
  Type type = Type::Other;
  std::vector<Scalar> numbers;
  std::vector<std::string_view> strings;
  std::shared_ptr<const TensorProto> tensor;
  std::shared_ptr<const GraphProto> graph;
};

struct NodeProto {
  std::string_view name;
  std::string_view domain;
  std::string_view op;
  std::string_view overload;
  std::vector<std::string_view> inputs;  ///< An empty name leaves an optional input or output out.
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;

  const AttributeProto* find(std::string_view attribute) const;
  /// The operator, after its domain if that is not the standard one.
  std::string full_op() const;
};

struct GraphProto {
  std::vector<ValueProto> inputs;
  std::vector<ValueProto> outputs;
  std::vector<TensorProto> initializers;
  std::vector<NodeProto> nodes;
};

struct FunctionProto {
  NodeProto signature;  ///< Its attributes are the defaults.
  Opsets opsets;
  std::vector<NodeProto> nodes;
};

class Model {
 public:
  /// Fails if the file is not a whole, well-formed model.
  explicit Model(std::string path);

  const std::string& path() const { return path_; }
  int64_t ir_version() const { return ir_version_; }
  const Opsets& opsets() const { return opsets_; }
  const GraphProto& graph() const { return graph_; }
  const std::vector<FunctionProto>& functions() const { return functions_; }

  /// A tensor of one of tjit's dtypes, which outlives the model. Its elements are not read.
  StoredTensor locate(const TensorProto& tensor, std::string name);

  [[noreturn]] void fail_damaged(std::string_view reason) const;

 private:
  void parse();
  Storage locate_external(const TensorProto& tensor, const TensorType& type);

  std::string path_;
  std::shared_ptr<ByteSource> file_;
  std::shared_ptr<const std::byte> bytes_;
  std::map<std::string_view, std::shared_ptr<ByteSource>> external_files_;

  int64_t ir_version_ = 0;
  Opsets opsets_;
  GraphProto graph_;
  std::vector<FunctionProto> functions_;
};

/// The dtype of one of ONNX's element types, if tjit has it.
std::optional<DType> dtype_of(int64_t element_type);
std::string element_type_name(int64_t element_type);

}  // namespace tjit::onnx
