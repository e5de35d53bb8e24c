#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/support/error.hpp"
#include "core/support/math.hpp"
#include "core/support/text.hpp"
#include "core/tensor/formats.hpp"

namespace tjit {
namespace {

using Json = nlohmann::json;

constexpr int64_t kLengthBytes = 8;
constexpr int64_t kLongestHeader = 100'000'000;
constexpr std::string_view kMetadata = "__metadata__";

std::string code_of(DType dtype) {
  std::string code(name_of(dtype));
  std::ranges::transform(code, code.begin(), [](char letter) { return static_cast<char>(std::toupper(letter)); });
  return code;
}

int64_t count_of(const Json& number, const std::string& place) {
  if (!number.is_number_unsigned() || number.get<int64_t>() < 0) fail("{} is damaged: a size is not valid", place);
  return number.get<int64_t>();
}

Storage locate(const Json& entry, const std::shared_ptr<ByteSource>& source, int64_t data, const std::string& place) {
  const bool is_complete = entry.contains("dtype") && entry["dtype"].is_string() && entry.contains("shape") &&
                           entry["shape"].is_array() && entry.contains("data_offsets") &&
                           entry["data_offsets"].is_array() && entry["data_offsets"].size() == 2;
  if (!is_complete) fail("{} is damaged: it lacks a dtype, a shape or its offsets", place);

  const auto code = entry["dtype"].get<std::string>();
  const auto* match = std::ranges::find(kDTypes, lower_case(code), &DTypeInfo::name);
  if (match == kDTypes.end()) fail("{} has the dtype {}, which tjit cannot read", place, code);
  TensorType type{match->dtype, {}};
  for (const Json& extent : entry["shape"]) type.shape.push_back(count_of(extent, place));

  const int64_t begin = count_of(entry["data_offsets"][0], place);
  const int64_t end = count_of(entry["data_offsets"][1], place);
  if (!is_addressable(type) || end - begin != type.bytes()) {
    fail("{} is damaged: {} does not take {} bytes", place, to_string(type), end - begin);
  }
  if (end > source->size() - data) fail("{} is cut short: the file ends before its data does", place);
  return {type, source, data + begin};
}

}  // namespace

std::optional<std::vector<StoredTensor>> open_safetensors(const std::shared_ptr<ByteSource>& source,
                                                          const std::string& path) {
  const std::string start = source->text(0, kLengthBytes + 1);
  if (start.size() <= kLengthBytes || start.back() != '{') return std::nullopt;
  uint64_t length = 0;
  std::memcpy(&length, start.data(), kLengthBytes);
  if (length > kLongestHeader) fail("{} has a header of {} bytes, and the limit is {}", path, length, kLongestHeader);
  const int64_t data = kLengthBytes + static_cast<int64_t>(length);
  if (data > source->size()) fail("{} is cut short inside its header", path);

  const auto header =
      std::make_shared<const Json>(Json::parse(source->text(kLengthBytes, data - kLengthBytes), nullptr, false));
  if (!header->is_object()) fail("{} is damaged: its header is not JSON", path);
  std::vector<StoredTensor> tensors;
  for (const auto& item : header->items()) {
    if (item.key() == kMetadata) continue;
    const std::string place = fmt::format("'{}' in {}", item.key(), path);
    const std::shared_ptr<const Json> entry(header, &item.value());
    tensors.emplace_back(item.key(), place, [=] { return locate(*entry, source, data, place); });
  }
  return tensors;
}

SafetensorsLayout lay_out_safetensors(const std::vector<NamedType>& tensors) {
  // The format allows no gaps, so the widest elements go first to keep every tensor aligned.
  std::vector<size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return bytes_of(tensors[i].type.dtype); });

  SafetensorsLayout layout{.offsets = std::vector<int64_t>(tensors.size())};
  Json header = Json::object();
  int64_t end = 0;
  for (const size_t i : order) {
    const auto& [name, type] = tensors[i];
    if (name == kMetadata) fail("a .safetensors file cannot hold a tensor named {}", kMetadata);
    header[name] = {{"dtype", code_of(type.dtype)}, {"shape", type.shape}, {"data_offsets", {end, end + type.bytes()}}};
    layout.offsets[i] = end;
    end += type.bytes();
  }

  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  const int64_t data = round_up(kLengthBytes + std::ssize(text), 64);
  const int64_t length = data - kLengthBytes;
  text.resize(length, ' ');
  layout.header = std::string(reinterpret_cast<const char*>(&length), kLengthBytes) + text;
  for (int64_t& offset : layout.offsets) offset += data;
  return layout;
}

}  // namespace tjit
