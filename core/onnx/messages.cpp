// Decodes the protocol buffers of a model. The fields' names and numbers are those of onnx.proto.

#include <protozero/pbf_reader.hpp>

#include "core/onnx/model.hpp"
#include "core/support/error.hpp"

namespace tjit::onnx {
namespace {

using Wire = protozero::pbf_wire_type;

constexpr int kDeepestSubgraph = 32;

/// The bytes are well formed as a protocol buffer, but are no model.
struct Malformed {
  const char* reason;
};

/// The field that a reader stands at. One that is not taken is skipped.
class Field {
 public:
  explicit Field(protozero::pbf_reader& reader) : reader_(reader) {}

  uint32_t number() const { return reader_.tag(); }
  bool is_taken() const { return is_taken_; }
  bool is_packed() const { return reader_.wire_type() == Wire::length_delimited; }

  int64_t integer() { return take(Wire::varint).get_int64(); }
  std::string_view bytes() {
    const protozero::data_view view = take(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  /// The bits of a repeated field's numbers, packed or not.
  std::vector<uint64_t> words(Wire wire) {
    if (!is_packed()) {
      protozero::pbf_reader& one = take(wire);
      return {wire == Wire::varint ? one.get_uint64() : wire == Wire::fixed32 ? one.get_fixed32() : one.get_fixed64()};
    }
    const auto listed = [](auto range) { return std::vector<uint64_t>(range.begin(), range.end()); };
    protozero::pbf_reader& many = take(Wire::length_delimited);
    if (wire == Wire::varint) return listed(many.get_packed_uint64());
    return wire == Wire::fixed32 ? listed(many.get_packed_fixed32()) : listed(many.get_packed_fixed64());
  }

 private:
  protozero::pbf_reader& take(Wire wire) {
    if (reader_.wire_type() != wire) throw Malformed{"a field has the wrong encoding"};
    is_taken_ = true;
    return reader_;
  }

  protozero::pbf_reader& reader_;
  bool is_taken_ = false;
};

void for_each_field(std::string_view message, auto visit) {
  for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) {
    Field field(reader);
    visit(field, field.number());
    if (!field.is_taken()) reader.skip();
  }
}

template <class Item>
void append(std::vector<Item>& items, const std::vector<uint64_t>& words) {
  items.insert(items.end(), words.begin(), words.end());
}

std::string_view domain_of(std::string_view written) { return written == "ai.onnx" ? "" : written; }

void read_opset(std::string_view message, Opsets& opsets) {
  enum : uint32_t { kDomain = 1, kVersion = 2 };
  std::string_view domain;
  int64_t version = 0;
  for_each_field(message, [&](Field& field, uint32_t number) {
    if (number == kDomain) domain = domain_of(field.bytes());
    if (number == kVersion) version = field.integer();
  });
  opsets[domain] = version;
}

std::pair<std::string_view, std::string_view> read_entry(std::string_view message) {
  enum : uint32_t { kKey = 1, kValue = 2 };
  std::pair<std::string_view, std::string_view> entry;
  for_each_field(message, [&](Field& field, uint32_t number) {
    if (number == kKey) entry.first = field.bytes();
    if (number == kValue) entry.second = field.bytes();
  });
  return entry;
}

TensorProto read_tensor(std::string_view message) {
  enum : uint32_t {
    kDims = 1,
    kDataType = 2,
    kFloatData = 4,
    kInt32Data = 5,
    kInt64Data = 7,
    kName = 8,
    kRawData = 9,
    kDoubleData = 10,
    kUint64Data = 11,
    kExternalData = 13,
    kDataLocation = 14
  };
  constexpr int64_t kExternal = 1;
  TensorProto tensor;
  bool is_external = false;
  for_each_field(message, [&](Field& field, uint32_t number) {
    if (number == kDims) append(tensor.shape, field.words(Wire::varint));
    if (number == kDataType) tensor.element_type = field.integer();
    if (number == kInt32Data || number == kInt64Data || number == kUint64Data)
      append(tensor.words, field.words(Wire::varint));
    if (number == kName) tensor.name = field.bytes();
    if (number == kExternalData) tensor.external.insert(read_entry(field.bytes()));
    if (number == kDataLocation) is_external = field.integer() == kExternal;
    // Packed floats lie in the file as raw data does.
    const bool has_floats = number == kFloatData || number == kDoubleData;
    if (number == kRawData || (has_floats && field.is_packed() && tensor.raw.empty())) {
      tensor.raw = field.bytes();
    } else if (has_floats) {
      append(tensor.words, field.words(number == kFloatData ? Wire::fixed32 : Wire::fixed64));
    }
  });
  if (!is_external) tensor.external.clear();
  return tensor;
}

std::vector<ValueProto::Axis> read_shape(std::string_view message) {
  constexpr uint32_t kDim = 1;
  enum : uint32_t { kDimValue = 1, kDimParam = 2 };
  std::vector<ValueProto::Axis> axes;
  for_each_field(message, [&](Field& dimension, uint32_t outer) {
    if (outer != kDim) return;
    ValueProto::Axis& axis = axes.emplace_back();
    for_each_field(dimension.bytes(), [&](Field& field, uint32_t number) {
      if (number == kDimValue) axis.length = field.integer();
      if (number == kDimParam) axis.name = field.bytes();
    });
  });
  return axes;
}

void read_type(std::string_view message, ValueProto& value) {
  constexpr uint32_t kTensorType = 1;
  enum : uint32_t { kElemType = 1, kShape = 2 };
  for_each_field(message, [&](Field& kind, uint32_t outer) {
    if (outer != kTensorType) return;
    for_each_field(kind.bytes(), [&](Field& field, uint32_t number) {
      if (number == kElemType) value.element_type = field.integer();
      if (number == kShape) value.shape = read_shape(field.bytes());
    });
  });
}

ValueProto read_value(std::string_view message) {
  enum : uint32_t { kName = 1, kType = 2 };
  ValueProto value;
  for_each_field(message, [&](Field& field, uint32_t number) {
    if (number == kName) value.name = field.bytes();
    if (number == kType) read_type(field.bytes(), value);
  });
  return value;
}

GraphProto read_graph(std::string_view message, int depth);

/// Writers may leave out a value that is zero or empty.
void complete(AttributeProto& attribute) {
  using Type = AttributeProto::Type;
  if (!attribute.reference.empty()) return;
  if (attribute.type == Type::Float) attribute.numbers.resize(1, {DType::F32, 0});
  if (attribute.type == Type::Int) attribute.numbers.resize(1, {DType::I64, 0});
  if (attribute.type == Type::String) attribute.strings.resize(1);
  if ((attribute.type == Type::Tensor && !attribute.tensor) || (attribute.type == Type::Graph && !attribute.graph))
    throw Malformed{"an attribute has no value"};
}

AttributeProto read_attribute(std::string_view message, int depth) {
  enum : uint32_t {
    kName = 1,
    kFloat = 2,
    kInt = 3,
    kString = 4,
    kTensor = 5,
    kGraph = 6,
    kFloats = 7,
    kInts = 8,
    kStrings = 9,
    kType = 20,
    kRefAttrName = 21
  };
  using Type = AttributeProto::Type;
  AttributeProto attribute;
  const auto add_numbers = [&](DType dtype, const std::vector<uint64_t>& words) {
    for (const uint64_t bits : words) attribute.numbers.push_back({dtype, bits});
  };
  for_each_field(message, [&](Field& field, uint32_t number) {
    if (number == kName) attribute.name = field.bytes();
    if (number == kFloat || number == kFloats) add_numbers(DType::F32, field.words(Wire::fixed32));
    if (number == kInt || number == kInts) add_numbers(DType::I64, field.words(Wire::varint));
    if (number == kString || number == kStrings) attribute.strings.push_back(field.bytes());
    if (number == kTensor) attribute.tensor = std::make_shared<TensorProto>(read_tensor(field.bytes()));
    if (number == kGraph) attribute.graph = std::make_shared<GraphProto>(read_graph(field.bytes(), depth + 1));
    if (number == kRefAttrName) attribute.reference = field.bytes();
    if (number == kType) {
      const auto type = static_cast<uint64_t>(field.integer());
      attribute.type = type <= static_cast<uint64_t>(Type::Strings) ? static_cast<Type>(type) : Type::Other;
    }
  });
  complete(attribute);
  return attribute;
}

NodeProto read_node(std::string_view message, int depth) {
  enum : uint32_t { kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7, kOverload = 8 };
  NodeProto node;
  for_each_field(message, [&](Field& field, uint32_t number) {
    if (number == kInput) node.inputs.push_back(field.bytes());
    if (number == kOutput) node.outputs.push_back(field.bytes());
    if (number == kName) node.name = field.bytes();
    if (number == kOpType) node.op = field.bytes();
    if (number == kAttribute) node.attributes.push_back(read_attribute(field.bytes(), depth));
    if (number == kDomain) node.domain = domain_of(field.bytes());
    if (number == kOverload) node.overload = field.bytes();
  });
  return node;
}

GraphProto read_graph(std::string_view message, int depth) {
  enum : uint32_t { kNode = 1, kInitializer = 5, kInput = 11, kOutput = 12, kSparseInitializer = 15 };
  if (depth > kDeepestSubgraph) fail("the model's subgraphs nest deeper than {}, which is the limit", kDeepestSubgraph);
  GraphProto graph;
  for_each_field(message, [&](Field& field, uint32_t number) {
    if (number == kNode) graph.nodes.push_back(read_node(field.bytes(), depth));
    if (number == kInitializer) graph.initializers.push_back(read_tensor(field.bytes()));
    if (number == kInput) graph.inputs.push_back(read_value(field.bytes()));
    if (number == kOutput) graph.outputs.push_back(read_value(field.bytes()));
    if (number == kSparseInitializer) fail("the model has sparse initializers, which tjit cannot read");
  });
  return graph;
}

FunctionProto read_function(std::string_view message) {
  enum : uint32_t {
    kName = 1,
    kInput = 4,
    kOutput = 5,
    kNode = 7,
    kOpsetImport = 9,
    kDomain = 10,
    kAttributeProto = 11,
    kOverload = 13
  };
  FunctionProto function;
  NodeProto& signature = function.signature;
  for_each_field(message, [&](Field& field, uint32_t number) {
    if (number == kName) signature.op = field.bytes();
    if (number == kInput) signature.inputs.push_back(field.bytes());
    if (number == kOutput) signature.outputs.push_back(field.bytes());
    if (number == kNode) function.nodes.push_back(read_node(field.bytes(), 0));
    if (number == kOpsetImport) read_opset(field.bytes(), function.opsets);
    if (number == kDomain) signature.domain = domain_of(field.bytes());
    if (number == kAttributeProto) signature.attributes.push_back(read_attribute(field.bytes(), 0));
    if (number == kOverload) signature.overload = field.bytes();
  });
  return function;
}

}  // namespace

void Model::parse() {
  enum : uint32_t { kIrVersion = 1, kGraph = 7, kOpsetImport = 8, kFunctions = 25 };
  const std::string_view message(reinterpret_cast<const char*>(bytes_.get()), file_->size());
  if (message.starts_with("version https://git-lfs"))
    fail("{} is a Git LFS pointer; fetch its content with git lfs pull", path_);
  try {
    for_each_field(message, [&](Field& field, uint32_t number) {
      if (number == kIrVersion) ir_version_ = field.integer();
      if (number == kGraph) graph_ = read_graph(field.bytes(), 0);
      if (number == kOpsetImport) read_opset(field.bytes(), opsets_);
      if (number == kFunctions) functions_.push_back(read_function(field.bytes()));
    });
  } catch (const protozero::end_of_buffer_exception&) {
    fail_damaged("it ends in the middle of a field");
  } catch (const protozero::exception&) {
    fail_damaged("it is not a protocol buffer");
  } catch (const Malformed& malformed) {
    fail_damaged(malformed.reason);
  }
  if (graph_.outputs.empty()) fail_damaged("it has no graph with outputs");
  if (opsets_.empty()) fail_damaged("it names no operator set");
}

}  // namespace tjit::onnx
