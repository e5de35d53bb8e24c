#include "tests/onnx/models.hpp"

#include <algorithm>
#include <cmath>
#include <protozero/pbf_writer.hpp>

#include "core/frontend/load.hpp"
#include "core/frontend/toml_reader.hpp"
#include "core/library/conversion.hpp"
#include "core/onnx/model.hpp"
#include "core/onnx/onnx.hpp"
#include "core/onnx/phrase.hpp"
#include "core/reference/reference.hpp"
#include "core/support/text.hpp"
#include "core/tensor/inspect.hpp"
#include "tests/catch.hpp"

namespace tjit::onnx {
namespace {

Tensors interpret(Document document, const LoadOptions& options) {
  const Program program = load_graph(std::move(document), options).program;
  const std::vector<HostTensor> values = Interpreter(program).run(program.routines[0], 1);
  Tensors results;
  for (size_t i = 0; i < values.size(); ++i) results[program.routines[0].outputs[i].name] = values[i];
  return results;
}

int64_t element_type_of(DType dtype) {
  int64_t code = 0;
  while (dtype_of(code) != dtype) ++code;
  return code;
}

Fields tensor_fields(std::string_view name, const HostTensor& tensor) {
  const std::string_view bytes(reinterpret_cast<const char*>(tensor.data()), tensor.type().bytes());
  return tensor_header(name, tensor.type()) + bytes_field(9, bytes);
}

Fields attribute_item(const Value& item, bool is_listed) {
  if (item.is<std::string>()) return bytes_field(is_listed ? 9 : 4, *item.as<std::string>());
  if (item.is<Integer>()) return integer_field(is_listed ? 8 : 3, static_cast<int64_t>(*item.as<Integer>()));
  Fields fields;
  protozero::pbf_writer(fields).add_float(is_listed ? 7 : 2, static_cast<float>(*item.as<double>()));
  return fields;
}

Fields attribute_value(std::string_view text) {
  if (text.starts_with('@')) return bytes_field(21, text.substr(1));
  const std::optional<Value> value = text.starts_with("array(") ? std::nullopt : fill(text, {}).value;
  if (!value) return integer_field(20, 4) + bytes_field(5, tensor_fields("", tensor_of(std::string(text))));
  const bool is_list = value->is<Sequence>();
  const std::vector<Value> items = is_list ? value->as<Sequence>()->items() : std::vector{*value};
  Fields fields = integer_field(20, (items[0].is<double>() ? 1 : items[0].is<Integer>() ? 2 : 3) + (is_list ? 5 : 0));
  for (const Value& item : items) fields += attribute_item(item, is_list);
  return fields;
}

Fields value_info(std::string_view name, DType dtype, const Fields& shape) {
  return bytes_field(1, name) + bytes_field(2, bytes_field(1, integer_field(1, element_type_of(dtype)) + shape));
}

}  // namespace

Fields integer_field(int number, int64_t value) {
  Fields fields;
  protozero::pbf_writer(fields).add_int64(number, value);
  return fields;
}

Fields bytes_field(int number, std::string_view value) {
  Fields fields;
  protozero::pbf_writer(fields).add_bytes(number, std::string(value));
  return fields;
}

std::vector<std::string> split_arguments(std::string_view text) {
  std::vector<std::string> parts(trim(text).empty() ? 0 : 1);
  int depth = 0;
  bool is_quoted = false;
  for (const char letter : trim(text)) {
    is_quoted = is_quoted != (letter == '\'');
    depth += letter == '(' || letter == '[' ? 1 : letter == ')' || letter == ']' ? -1 : 0;
    letter == ',' && depth == 0 && !is_quoted ? parts.push_back("") : parts.back().push_back(letter);
  }
  for (std::string& part : parts) part = std::string(trim(part));
  return parts;
}

HostTensor tensor_of(const std::string& expression) {
  static const std::string kOperands = read_file(TJIT_SOURCE_DIR "/tests/onnx/operands.toml");
  const std::string text = fmt::format("{}[outputs]\nresult = \"{}\"\n", kOperands, expression);
  return interpret(parse_toml(SourceFile("operand", text)), {}).at("result");
}

Fields tensor_header(std::string_view name, const TensorType& type) {
  Fields fields = bytes_field(8, name) + integer_field(2, element_type_of(type.dtype));
  for (const int64_t length : type.shape) fields += integer_field(1, length);
  return fields;
}

Fields initializer(std::string_view name, const HostTensor& tensor) {
  return bytes_field(5, tensor_fields(name, tensor));
}
Fields initializer(std::string_view name, const std::string& expression) {
  return initializer(name, tensor_of(expression));
}

Fields input(std::string_view name, std::string_view type) {
  const size_t bracket = type.find('[');
  Fields axes;
  for (const std::string& axis : split_arguments(type.substr(bracket + 1, type.size() - bracket - 2)))
    axes += bytes_field(1, axis[0] >= '0' && axis[0] <= '9' ? integer_field(1, std::stoi(axis)) : bytes_field(2, axis));
  return bytes_field(11, value_info(name, library::find_dtype(type.substr(0, bracket)).value(), bytes_field(2, axes)));
}

Fields output(std::string_view name) { return bytes_field(12, value_info(name, DType::F32, "")); }

Fields node(std::string_view text, const Fields& extra, int number) {
  const size_t equals = text.find(" = ");
  const size_t bracket = text.find('(');
  const std::string_view op = text.substr(equals + 3, bracket - equals - 3);
  const size_t dot = op.rfind('.');
  Fields fields = extra + bytes_field(4, op.substr(dot + 1));
  if (dot != std::string_view::npos) fields += bytes_field(7, op.substr(0, dot));
  for (const std::string& name : split_arguments(text.substr(0, equals))) fields += bytes_field(2, name);
  for (const std::string& argument : split_arguments(text.substr(bracket + 1, text.size() - bracket - 2))) {
    const size_t at = argument.find('=');
    fields += at == std::string::npos ? bytes_field(1, argument == "None" ? "" : argument)
                                      : attribute(argument.substr(0, at), argument.substr(at + 1));
  }
  return bytes_field(number, fields);
}

Fields attribute(std::string_view name, std::string_view value, int number) {
  return bytes_field(number, bytes_field(1, name) + attribute_value(value));
}

Fields subgraph(std::string_view name, const Fields& graph) {
  return bytes_field(5, bytes_field(1, name) + integer_field(20, 5) + bytes_field(6, graph));
}

Fields opset(int version, int number) { return bytes_field(number, integer_field(2, version)); }

Fields model(const Fields& graph, int version) { return integer_field(1, 8) + bytes_field(7, graph) + opset(version); }

Tensors Bench::run(const Fields& bytes, const std::vector<NamedTensor>& inputs, bool imports) const {
  const std::string path = write("m.onnx", bytes);
  LoadOptions options;
  if (!inputs.empty()) {
    options.inputs = {*this / "inputs.npz"};
    write_tensors(options.inputs[0], inputs);
  }
  return interpret(imports ? read_toml(import_model(path, *this / "imported")) : read_model(path), options);
}

std::string Bench::imported_text(const Fields& bytes) const {
  return read_file(import_model(write("m.onnx", bytes), *this / "imported"));
}

void check_close(const HostTensor& actual, const HostTensor& expected) {
  bool agree = actual.type() == expected.type();
  for (int64_t i = 0; agree && i < actual.type().size(); ++i) {
    const double wanted = expected.at(i).as_double();
    const double allowed =
        is_float(expected.type().dtype) && std::isfinite(wanted) ? 1e-4 * std::abs(wanted) + 1e-5 : 0;
    agree = actual.at(i) == expected.at(i) || std::abs(actual.at(i).as_double() - wanted) <= allowed;
  }
  INFO("got " << to_string(actual.type()) << ' ' << summary_of(actual));
  INFO("expected " << to_string(expected.type()) << ' ' << summary_of(expected));
  CHECK(agree);
}

}  // namespace tjit::onnx
