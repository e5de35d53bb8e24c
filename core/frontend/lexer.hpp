#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "core/library/value.hpp"
#include "core/support/source.hpp"

namespace tjit {

/// The content of a string in a source file. Escapes and line breaks make the two differ, hence the offsets.
struct Snippet {
  const SourceFile& source;
  std::string_view text;
  std::vector<uint32_t> offsets;  ///< In the file, of each byte of the text and of its end.

  Span span(size_t begin, size_t end) const { return {offsets[begin], offsets[end]}; }
};

struct Token {
  enum class Kind : uint8_t { Word, Literal, Symbol, End };

  Kind kind = Kind::End;
  std::string_view text;
  Span span;
  Value literal;  ///< A number or a string.
};

/// Python's tokens, where a line break is a space. The last is an End.
std::vector<Token> tokenize(const Snippet& snippet);

/// An ASCII letter, a digit or `_`.
bool is_word_byte(char letter);
bool is_identifier(std::string_view text);
/// A word that expressions give a meaning of their own, such as `if` or `None`.
bool is_reserved(std::string_view word);

/// A number as the command line takes it: Python's with a sign, inf, nan, true or false. Nothing for any other text.
std::optional<Value> parse_number(std::string_view text);
/// An integer that is not negative, or an error that starts with `flag`.
int64_t parse_count(std::string_view text, std::string_view flag);

}  // namespace tjit
