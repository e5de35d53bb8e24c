#include "core/support/source.hpp"

#include <algorithm>

namespace tjit {
namespace {

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80; }
int characters_in(std::string_view text) { return static_cast<int>(std::ranges::count_if(text, starts_character)); }

/// The start of the character that holds the byte at `offset`.
size_t character_at(std::string_view text, size_t offset) {
  while (offset > 0 && offset < text.size() && !starts_character(text[offset])) --offset;
  return std::min(offset, text.size());
}

}  // namespace

SourceFile::SourceFile(std::string path, std::string text) : path_(std::move(path)), text_(std::move(text)) {
  for (size_t at = text_.find('\n'); at != std::string::npos; at = text_.find('\n', at + 1)) {
    line_starts_.push_back(static_cast<uint32_t>(at + 1));
  }
  for (uint32_t at = 0; at < text_.size(); ++at) {
    if (!starts_character(text_[at])) tails_.push_back({at, at - static_cast<uint32_t>(tails_.size())});
  }
}

int64_t SourceFile::characters_before(uint32_t offset) const {
  return offset - (std::ranges::lower_bound(tails_, offset, {}, &Tail::offset) - tails_.begin());
}

Position SourceFile::position_of(uint32_t offset) const {
  const auto line = std::ranges::upper_bound(line_starts_, offset) - line_starts_.begin();
  const int64_t column = 1 + characters_before(offset) - characters_before(line_starts_[line - 1]);
  return {static_cast<int>(line), static_cast<int>(column)};
}

uint32_t SourceFile::offset_of(Position position) const {
  const uint32_t start = line_starts_[std::clamp<size_t>(position.line, 1, line_starts_.size()) - 1];
  const int64_t character = characters_before(start) + std::max(position.column - 1, 0);
  const auto tails = std::ranges::upper_bound(tails_, character, {}, &Tail::characters_before) - tails_.begin();
  return std::min(character + tails, std::ssize(text_));
}

std::string SourceFile::annotate(Span span, std::string_view label, std::string_view message) const {
  constexpr size_t kContext = 100;  // Bytes shown on each side of the span's start.
  const Position position = position_of(span.begin);
  const size_t start = line_starts_[position.line - 1];
  const std::string_view line = std::string_view{text_}.substr(start, text_.find_first_of("\r\n", span.begin) - start);
  const size_t caret = std::min(span.begin - start, line.size());
  const size_t first = character_at(line, caret > kContext ? caret - kContext : 0);
  const size_t last = character_at(line, caret + kContext);

  const std::string_view opening = first > 0 ? "..." : "";
  std::string shown = fmt::format("{}{}{}", opening, line.substr(first, last - first), last < line.size() ? "..." : "");
  std::ranges::replace_if(
      shown, [](unsigned char byte) { return byte < ' '; }, ' ');
  const size_t indent = opening.size() + characters_in(line.substr(first, caret - first));
  const int marked = characters_in(line.substr(caret, std::min<size_t>(span.end - span.begin, last - caret)));
  return fmt::format("{}:{}:{}: {}: {}\n  {}\n  {}^{}", path_, position.line, position.column, label, message, shown,
                     std::string(indent, ' '), std::string(std::max(marked - 1, 0), '~'));
}

std::string report_of(const Error& error) {
  return fmt::format("{}{}\n",
                     dynamic_cast<const SourceError*>(&error) != nullptr ? "" : "tjit: error: ", error.what());
}

}  // namespace tjit
