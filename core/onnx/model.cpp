#include "core/onnx/model.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>

#include "core/support/error.hpp"
#include "core/support/file.hpp"
#include "core/support/text.hpp"

namespace tjit::onnx {
namespace {

/// In the order in which ONNX numbers them. Those that tjit has go by their long names.
constexpr auto kElementTypes = std::to_array<std::string_view>(
    {"undefined", "float32",    "uint8",      "int8",         "uint16",         "int16",      "int32",
     "int64",     "string",     "bool",       "float16",      "float64",        "uint32",     "uint64",
     "complex64", "complex128", "bfloat16",   "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz",
     "uint4",     "int4",       "float4e2m1", "float8e8m0",   "uint2",          "int2"});

/// All of a file, mapped if it can be.
std::shared_ptr<const std::byte> bytes_in(ByteSource& file) {
  if (std::shared_ptr<std::byte> mapped = file.map(0, file.size())) return mapped;
  const auto copy = std::make_shared<const std::string>(file.text(0, file.size()));
  return {copy, bytes_of_text(*copy).data()};
}

/// The low bytes of each word.
std::string narrowed(const std::vector<uint64_t>& words, DType dtype) {
  std::string bytes;
  for (const uint64_t& word : words) bytes.append(reinterpret_cast<const char*>(&word), bytes_of(dtype));
  return bytes;
}

/// Absolute, and with every link followed.
std::string real_path(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> resolved(realpath(path.empty() ? "." : path.c_str(), nullptr),
                                                        std::free);
  if (!resolved) fail_with_errno("open", path);
  return resolved.get();
}

bool lies_in(const std::string& path, const std::string& folder) {
  return path.starts_with(folder.ends_with('/') ? folder : folder + '/');
}

/// The path of a file of external data. If the model is itself a link, as in a download cache, its data may be a link
/// to the same folder.
std::string external_path(const std::string& model, std::string_view location) {
  std::string path = join_path(folder_of(model), location);
  const bool is_below = !location.starts_with('/') && location.find('\0') == std::string_view::npos &&
                        std::ranges::count(parts_of(location, '/'), "..") == 0;
  if (is_below) {
    const std::string target = real_path(path);
    if (lies_in(target, real_path(folder_of(model))) || lies_in(target, folder_of(real_path(model)))) return path;
  }
  fail("{} keeps data in '{}', which is outside the model's folder", model, location);
}

}  // namespace

const AttributeProto* NodeProto::find(std::string_view attribute) const {
  const auto found = std::ranges::find(attributes, attribute, &AttributeProto::name);
  return found == attributes.end() ? nullptr : &*found;
}

std::string NodeProto::full_op() const { return fmt::format("{}{}{}", domain, domain.empty() ? "" : ".", op); }

Model::Model(std::string path) : path_(std::move(path)), file_(open_bytes(path_)), bytes_(bytes_in(*file_)) { parse(); }

void Model::fail_damaged(std::string_view reason) const {
  fail("{} is damaged, or is no ONNX model: {}", path_, reason);
}

StoredTensor Model::locate(const TensorProto& tensor, std::string name) {
  const TensorType type{dtype_of(tensor.element_type).value(), tensor.shape};
  const bool has_negative_axis = std::ranges::any_of(type.shape, [](int64_t length) { return length < 0; });
  if (has_negative_axis || type.rank() > kLargestRank || !is_addressable(type))
    fail_damaged(fmt::format("the tensor '{}' has an impossible shape", tensor.name));

  Storage storage{type, file_};
  int64_t held = std::ssize(tensor.raw);
  if (!tensor.external.empty()) {
    storage = locate_external(tensor, type);
    held = type.bytes();
  } else if (tensor.raw.empty()) {
    storage.source = hold_bytes(narrowed(tensor.words, type.dtype));
    held = storage.source->size();
  } else {
    storage.offset = bytes_of_text(tensor.raw).data() - bytes_.get();
  }
  if (held != type.bytes()) {
    fail_damaged(fmt::format("the tensor '{}' is {}, which takes {} bytes, but it holds {}", tensor.name,
                             to_string(type), type.bytes(), held));
  }
  // The format pads nothing, and the kernels can load from any address.
  storage.is_mapped_unaligned = true;
  return {std::move(name), fmt::format("'{}' in {}", tensor.name, path_), [storage] { return storage; }};
}

Storage Model::locate_external(const TensorProto& tensor, const TensorType& type) {
  const auto number = [&](std::string_view key, int64_t value) {
    if (!tensor.external.contains(key)) return value;
    const std::string_view text = tensor.external.at(key);
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    if (error != std::errc() || end != text.end() || value < 0)
      fail_damaged(fmt::format("the {} of the tensor '{}' is '{}'", key, tensor.name, text));
    return value;
  };
  if (!tensor.external.contains("location") || number("length", type.bytes()) != type.bytes())
    fail_damaged(fmt::format("the external tensor '{}' has no location, or the wrong length", tensor.name));

  const std::string_view location = tensor.external.at("location");
  std::shared_ptr<ByteSource>& file = external_files_[location];
  if (!file) file = open_bytes(external_path(path_, location));
  const int64_t offset = number("offset", 0);
  if (file->size() - offset < type.bytes())
    fail("{} is cut short: it ends before the tensor '{}' does", join_path(folder_of(path_), location), tensor.name);
  return {type, file, offset};
}

std::optional<DType> dtype_of(int64_t element_type) {
  const auto* found = std::ranges::find(kDTypes, element_type_name(element_type), &DTypeInfo::long_name);
  return found == kDTypes.end() ? std::nullopt : std::optional(found->dtype);
}

std::string element_type_name(int64_t element_type) {
  const bool is_known = element_type >= 0 && element_type < std::ssize(kElementTypes);
  return is_known ? std::string(kElementTypes[element_type]) : fmt::format("number {}", element_type);
}

}  // namespace tjit::onnx
