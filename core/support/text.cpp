#include "core/support/text.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/support/error.hpp"

namespace tjit {
namespace {

/// Insertions, deletions, replacements and swaps of neighbours.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> old(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      const bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      if (swapped) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::optional<std::string> nearest_name(std::string_view name, const std::vector<std::string>& candidates) {
  constexpr size_t kLongestName = 200;
  if (name.size() > kLongestName) return std::nullopt;
  const std::string folded = lower_case(name);
  size_t least = (name.size() + 1) / 3 + 1;
  std::optional<std::string> nearest;
  for (const std::string& candidate : candidates) {
    if (candidate.size() >= name.size() + least || name.size() >= candidate.size() + least) continue;
    const size_t distance = edit_distance(folded, lower_case(candidate));
    if (distance < least && candidate != name) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

std::string suggestion(std::string_view name, const std::vector<std::string>& candidates) {
  const std::optional<std::string> nearest = nearest_name(name, candidates);
  return nearest ? fmt::format("; did you mean '{}'?", *nearest) : "";
}

std::string suggestion_or_choices(std::string_view name, const std::vector<std::string>& candidates) {
  std::string hint = suggestion(name, candidates);
  if (!hint.empty() || candidates.empty()) return hint;
  return (candidates.size() == 1 ? "; the only choice is " : "; the choices are ") + listing(candidates);
}

std::string listing(const std::vector<std::string>& names) {
  constexpr size_t kMostShown = 20;
  std::string text;
  for (size_t i = 0; i < names.size(); ++i) {
    if (i == kMostShown) return fmt::format("{} and {} more", text, names.size() - i);
    if (i > 0) text += i + 1 == names.size() ? " and " : ", ";
    text += names[i];
  }
  return text;
}

int utf8_length(std::string_view text) {
  if (text.empty()) return 0;
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  unsigned code = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((static_cast<unsigned char>(byte) & 0xc0U) != 0x80) return 0;
    code = code << 6U | (static_cast<unsigned char>(byte) & 0x3fU);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool reserved = (code >= 0xd800 && code < 0xe000) || code > 0x10ffff;
  return overlong || reserved ? 0 : static_cast<int>(length);
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const int length = utf8_length(text);
    const auto byte = static_cast<unsigned char>(text[0]);
    const bool is_plain = length > 0 && byte >= ' ' && byte != 0x7f && byte != '\\';
    result += is_plain ? std::string(text.substr(0, length)) : fmt::format("\\x{:02x}", byte);
    text.remove_prefix(std::max(length, 1));
  }
  return result;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpaces);
  return first == std::string_view::npos ? "" : text.substr(first, text.find_last_not_of(kSpaces) + 1 - first);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::vector<std::string> parts_of(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const std::string_view part = text.substr(0, text.find(separator));
    if (!part.empty()) parts.emplace_back(part);
    text.remove_prefix(std::min(text.size(), part.size() + 1));
  }
  return parts;
}

std::string counted(int64_t count, std::string_view singular, std::string_view plural) {
  return fmt::format("{} {}", count, count == 1 ? singular : plural);
}

std::string size_in_words(int64_t bytes) {
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  constexpr double kStep = 1024;
  auto amount = static_cast<double>(bytes);
  if (amount < kStep) return fmt::format("{} B", bytes);
  size_t unit = 0;
  for (amount /= kStep; amount >= kStep; amount /= kStep) ++unit;
  return fmt::format("{:.1f} {}", amount, kUnits[unit]);
}

int64_t parse_size(const std::string& text, std::string_view what) {
  constexpr std::string_view kPrefixes = "kmgt";
  constexpr int kBitsPerPrefix = 10;
  char* end = nullptr;
  double bytes = std::strtod(text.c_str(), &end);
  std::string unit = lower_case(trim(end));
  if (const size_t power = unit.empty() ? std::string::npos : kPrefixes.find(unit[0]); power != std::string::npos) {
    bytes = std::ldexp(bytes, kBitsPerPrefix * static_cast<int>(power + 1));
    unit.erase(0, unit.substr(1) == "ib" ? 2 : 1);
  }
  const bool is_size = end != text.c_str() && (unit.empty() || unit == "b") && bytes >= 0 && bytes < 0x1p63;
  if (!is_size) fail("{} takes a size such as 512M or 1.5G, not '{}'", what, text);
  return static_cast<int64_t>(bytes);
}

}  // namespace tjit
