#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "core/support/error.hpp"
#include "core/support/math.hpp"
#include "core/support/text.hpp"
#include "core/tensor/formats.hpp"

namespace tjit {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr int64_t kLongestHeader = 1 << 20;

/// NumPy's code without its byte order, such as "f4". It has no bf16, so JAX writes that as two untyped bytes.
std::string code_of(DType dtype) {
  if (dtype == DType::BF16) return "V2";
  return fmt::format("{}{}", "biuf"[static_cast<int>(info(dtype).kind)], bytes_of(dtype));
}

bool starts_with_escape(std::string_view text) {
  return text.starts_with("%2F") || text.starts_with("%00") || text.starts_with("%25");
}

/// The Python dictionary that describes an array.
class Header {
 public:
  Header(std::string text, std::string place) : text_(std::move(text)), place_(std::move(place)) {}

  Storage storage() const {
    Storage storage;
    storage.type.shape = shape();
    storage.is_column_major = after("fortran_order").starts_with("True");
    std::string_view code = descriptor();
    storage.is_byte_swapped = code.starts_with('>');
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    const auto* match = std::ranges::find_if(kDTypes, [&](const DTypeInfo& row) { return code_of(row.dtype) == code; });
    if (match == kDTypes.end()) fail("{} holds {}, which tjit cannot read", place_, describe_unknown(code));
    storage.type.dtype = match->dtype;
    return storage;
  }

 private:
  [[noreturn]] void damaged(std::string_view key) const {
    fail("{} is damaged: its header has no valid {}", place_, key);
  }

  /// All that follows a key and its colon.
  std::string_view after(std::string_view key) const {
    const size_t colon = text_.find(':', text_.find(key));
    if (colon == std::string::npos) damaged(key);
    return trim(std::string_view{text_}.substr(colon + 1));
  }

  std::string_view descriptor() const {
    const std::string_view rest = after("descr");
    if (rest.starts_with('[')) fail("{} holds a structured array; save each field as an array of its own", place_);
    const size_t end = rest.find_first_of("'\"", 1);
    if (end == std::string_view::npos) damaged("descr");
    return rest.substr(1, end - 1);
  }

  Shape shape() const {
    std::string_view rest = after("shape");
    if (!rest.starts_with('(')) damaged("shape");
    Shape shape;
    for (rest = trim(rest.substr(1)); !rest.starts_with(')'); rest = trim(rest)) {
      int64_t extent = -1;
      rest.remove_prefix(std::from_chars(rest.data(), rest.data() + rest.size(), extent).ptr - rest.data());
      if (extent < 0) damaged("shape");
      shape.push_back(extent);
      // Python 2 wrote an L after long integers.
      rest.remove_prefix(std::min(rest.find_first_not_of("L ,"), rest.size()));
    }
    return shape;
  }

  static std::string describe_unknown(std::string_view code) {
    if (code.starts_with('O')) return "pickled Python objects";
    if (code.starts_with('c')) return "complex numbers";
    if (code.starts_with('U') || code.starts_with('S')) return "strings";
    if (code == "f12" || code == "f16") return "long doubles (save them as f64)";
    if (code == "V1" || code == "f1") return "8-bit floats or 4-bit integers (save them in a wider type)";
    return fmt::format("the NumPy dtype '{}'", code.substr(0, 16));
  }

  std::string text_;
  std::string place_;
};

}  // namespace

Storage locate_npy(std::shared_ptr<ByteSource> source, const std::string& place) {
  const std::string start = source->text(0, 12);
  if (!start.starts_with(kNpyMagic)) fail("{} is not an .npy file", place);
  if (start.size() < 12) fail("{} is cut short inside its header", place);
  const int version = static_cast<unsigned char>(start[6]);
  if (version < 1 || version > 3) fail("{} has version {} of the .npy format, and tjit reads 1 to 3", place, version);

  const int length_bytes = version == 1 ? 2 : 4;
  int64_t length = 0;
  std::memcpy(&length, &start[8], length_bytes);
  if (length > kLongestHeader) fail("{} has a header of {} bytes, and the limit is {}", place, length, kLongestHeader);
  const int64_t data = 8 + length_bytes + length;
  if (data > source->size()) fail("{} is cut short inside its header", place);

  Storage storage = Header(source->text(8 + length_bytes, length), place).storage();
  storage.offset = data;
  storage.source = std::move(source);
  return storage;
}

std::string npy_header(const TensorType& type) {
  constexpr int64_t kPrefix = 10;
  constexpr int64_t kAlignment = 64;
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 bytes_of(type.dtype) == 1 ? '|' : '<', code_of(type.dtype),
                                 fmt::join(type.shape, ", "), type.rank() == 1 ? "," : "");
  text.resize(round_up(kPrefix + std::ssize(text) + 1, kAlignment) - kPrefix, ' ');
  text.back() = '\n';
  const std::string version_and_length{1, 0, static_cast<char>(text.size() % 256),
                                       static_cast<char>(text.size() / 256)};
  return std::string(kNpyMagic) + version_and_length + text;
}

std::string npy_file_name(std::string_view name) {
  std::string file_name;
  for (size_t i = 0; i < name.size(); ++i) {
    const bool escapes = name[i] == '/' || name[i] == '\0' || starts_with_escape(name.substr(i));
    file_name += escapes ? fmt::format("%{:02X}", static_cast<int>(name[i])) : std::string(1, name[i]);
  }
  return file_name.append(kNpySuffix);
}

std::optional<std::string> name_of_npy_file(std::string_view file_name) {
  if (!file_name.ends_with(kNpySuffix)) return std::nullopt;
  file_name.remove_suffix(kNpySuffix.size());
  std::string name;
  while (!file_name.empty()) {
    const bool escaped = starts_with_escape(file_name);
    name += escaped ? static_cast<char>(std::stoi(std::string(file_name.substr(1, 2)), nullptr, 16)) : file_name[0];
    file_name.remove_prefix(escaped ? 3 : 1);
  }
  return name;
}

}  // namespace tjit
