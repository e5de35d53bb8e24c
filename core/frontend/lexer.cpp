#include "core/frontend/lexer.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>

#include "core/frontend/syntax.hpp"
#include "core/support/text.hpp"

namespace tjit {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Of one UTF-8 character: the bits after the first byte's length mark, and six from each further byte.
unsigned code_point(std::string_view character) {
  unsigned code =
      static_cast<unsigned char>(character[0]) & (character.size() == 1 ? 0x7fU : 0x7fU >> character.size());
  for (const char byte : character.substr(1)) code = code << 6U | (static_cast<unsigned char>(byte) & 0x3fU);
  return code;
}

/// Beyond ASCII, anything outside the blocks of spaces, punctuation and symbols, which pasted formulas bring along.
bool is_letter(unsigned code) {
  constexpr std::array<std::pair<unsigned, unsigned>, 10> kOthers{{{0x80, 0xb4},
                                                                   {0xb6, 0xbf},
                                                                   {0xd7, 0xd7},
                                                                   {0xf7, 0xf7},
                                                                   {0x2000, 0x208f},
                                                                   {0x2190, 0x2bff},
                                                                   {0x3000, 0x3004},
                                                                   {0xfe00, 0xfe6f},
                                                                   {0xfeff, 0xff20},
                                                                   {0x1f000, 0x1faff}}};
  return std::ranges::none_of(kOthers, [&](auto block) { return code >= block.first && code <= block.second; });
}

size_t word_length(std::string_view text) {
  size_t length = 0;
  while (const int bytes = utf8_length(text.substr(length))) {
    if (bytes == 1 ? !is_word_byte(text[length]) : !is_letter(code_point(text.substr(length, bytes)))) break;
    length += bytes;
  }
  return length;
}

bool starts_number(std::string_view text) {
  return !text.empty() && (is_digit(text[0]) || (text.size() > 1 && text[0] == '.' && is_digit(text[1])));
}

int base_of(std::string_view number) {
  const std::string prefix = lower_case(number.substr(0, 2));
  return prefix == "0x" ? 16 : prefix == "0o" ? 8 : prefix == "0b" ? 2 : 10;
}

/// Takes in letters too, so that `2x` is one faulty number.
size_t number_length(std::string_view text) {
  const bool is_decimal = base_of(text) == 10;
  bool has_point = false;
  size_t length = 0;
  for (; length < text.size(); ++length) {
    const char letter = text[length];
    const bool is_point = letter == '.' && is_decimal && !std::exchange(has_point, true);
    const bool is_sign =
        (letter == '+' || letter == '-') && is_decimal && lower_case(text.substr(length - 1, 1)) == "e";
    if (!is_word_byte(letter) && !is_point && !is_sign) break;
  }
  return length;
}

std::optional<Value> integer_of(std::string_view digits, int base) {
  Integer value = 0;
  for (const char letter : digits) {
    const size_t digit = std::string_view("0123456789abcdef").substr(0, base).find(letter);
    if (digit == std::string_view::npos) return std::nullopt;
    if (value > (std::numeric_limits<Integer>::max() - static_cast<Integer>(digit)) / base) return std::nullopt;
    value = value * base + static_cast<Integer>(digit);
  }
  return digits.empty() ? std::nullopt : std::optional<Value>(value);
}

std::optional<Value> unsigned_number_of(std::string_view text) {
  if (!starts_number(text) || text.ends_with('_')) return std::nullopt;
  std::string plain = lower_case(text);
  std::erase(plain, '_');
  if (const int base = base_of(plain); base != 10) return integer_of(std::string_view{plain}.substr(2), base);
  if (plain.find_first_of(".e") == std::string::npos) return integer_of(plain, 10);
  char* end = nullptr;
  const double value = std::strtod(plain.c_str(), &end);
  return *end == '\0' ? std::optional<Value>(value) : std::nullopt;
}

class Lexer {
 public:
  explicit Lexer(const Snippet& snippet) : snippet_(snippet) {}

  Token next() {
    skip_spaces();
    const std::string_view rest = snippet_.text.substr(at_);
    if (rest.empty()) return take(Token::Kind::End, 0);
    if (starts_number(rest)) return number(rest);
    if (rest[0] == '\'' || rest[0] == '"') return string(rest);
    if (const size_t length = word_length(rest)) return take(Token::Kind::Word, length);
    for (const std::string_view symbol : {"...", "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"}) {
      if (rest.starts_with(symbol)) return take(Token::Kind::Symbol, symbol.size());
    }
    Token token = take(Token::Kind::Symbol, std::max(utf8_length(rest), 1));
    if (const unsigned code = code_point(token.text); code < ' ' || code > '~') {
      fail_at(snippet_.source, token.span, "the character U+{:04X} cannot be in an expression; retype it in ASCII",
              code);
    }
    return token;
  }

 private:
  void skip_spaces() {
    const std::string_view text = snippet_.text;
    for (;;) {
      at_ = std::min(text.find_first_not_of(" \t\r\n\f", at_), text.size());
      if (!text.substr(at_).starts_with('#') && !text.substr(at_).starts_with("\\\n")) return;
      at_ = text.find('\n', at_);
    }
  }

  Token take(Token::Kind kind, size_t length) {
    at_ += length;
    return {kind, snippet_.text.substr(at_ - length, length), snippet_.span(at_ - length, at_)};
  }

  Token number(std::string_view rest) {
    Token token = take(Token::Kind::Literal, number_length(rest));
    const std::optional<Value> value = unsigned_number_of(token.text);
    if (!value) {
      const bool is_whole = std::ranges::all_of(token.text, is_digit);
      fail_at(snippet_.source, token.span, "{}",
              is_whole ? "an integer must be less than 2 ** 127" : "this is not a valid number");
    }
    token.literal = *value;
    return token;
  }

  Token string(std::string_view rest) {
    std::string content;
    size_t end = 1;
    for (; end < rest.size() && rest[end] != rest[0]; ++end) {
      if (rest[end] == '\\' && end + 1 < rest.size()) ++end;
      content += rest[end];
    }
    if (end == rest.size()) fail_at(snippet_.source, snippet_.span(at_, at_ + 1), "this string is never closed");
    Token token = take(Token::Kind::Literal, end + 1);
    token.literal = std::move(content);
    return token;
  }

  const Snippet& snippet_;
  size_t at_ = 0;
};

}  // namespace

std::vector<Token> tokenize(const Snippet& snippet) {
  Lexer lexer(snippet);
  std::vector<Token> tokens;
  tokens.reserve(snippet.text.size() / 2 + 2);
  while (tokens.empty() || tokens.back().kind != Token::Kind::End) tokens.push_back(lexer.next());
  return tokens;
}

bool is_word_byte(char letter) {
  return is_digit(letter) || letter == '_' || (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
}

bool is_identifier(std::string_view text) {
  return !text.empty() && !is_digit(text[0]) && word_length(text) == text.size();
}

bool is_reserved(std::string_view word) {
  constexpr std::array<std::string_view, 12> kWords{"and", "or",  "not",    "if",   "else",  "is",
                                                    "in",  "for", "lambda", "True", "False", "None"};
  return std::ranges::find(kWords, word) != kWords.end();
}

std::optional<Value> parse_number(std::string_view text) {
  const std::string lower = lower_case(trim(text));
  if (lower == "true" || lower == "false") return Value(lower == "true");
  const bool is_negative = lower.starts_with('-');
  const std::string_view digits = std::string_view{lower}.substr(is_negative || lower.starts_with('+') ? 1 : 0);
  if (digits == "inf" || digits == "nan") return Value(std::strtod(lower.c_str(), nullptr));
  std::optional<Value> number = unsigned_number_of(digits);
  if (!number || !is_negative) return number;
  return number->is<double>() ? Value(-*number->as<double>()) : Value(-*number->as<Integer>());
}

int64_t parse_count(std::string_view text, std::string_view flag) {
  const Value number = parse_number(text).value_or(None{});
  const auto* count = number.as<Integer>();
  if (count == nullptr || *count < 0 || *count > INT64_MAX / 2) fail("{}: '{}' is not a count", flag, text);
  return static_cast<int64_t>(*count);
}

}  // namespace tjit
