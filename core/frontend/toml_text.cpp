#include "core/frontend/toml_text.hpp"

#include <algorithm>

#include "core/frontend/parser.hpp"
#include "core/support/file.hpp"
#include "core/support/text.hpp"

namespace tjit {
namespace {

constexpr size_t kLargestFile = 64 << 20;

bool opens_multiline(std::string_view text) { return text.starts_with(R"(""")") || text.starts_with("'''"); }

/// The position of the last quote of the string that starts at `at`.
size_t end_of_string(std::string_view text, size_t at) {
  const std::string_view quotes = text.substr(at, opens_multiline(text.substr(at)) ? 3 : 1);
  for (at += quotes.size(); at < text.size(); at += text[at] == '\\' && quotes[0] == '"' ? 2 : 1) {
    if (text[at] == '\n' && quotes.size() == 1) break;  // Parsing stops here.
    if (text.substr(at).starts_with(quotes)) return std::min(text.find_first_not_of(quotes[0], at), text.size()) - 1;
  }
  return text.size();
}

/// In a string between """ and """, toml++ looks for spaces after each backslash, and on over a line's end.
void check_backslashes(const SourceFile& source, size_t at, size_t end) {
  const std::string_view text(source.text().data(), end);
  for (; (at = text.find('\\', at)) < end; at += 2) {
    const size_t next = text.find_first_not_of(" \t\r\n", at + 1);
    if (next >= end || utf8_length(text.substr(next)) <= 1) continue;
    fail_at(source, {static_cast<uint32_t>(next), static_cast<uint32_t>(next)},
            "only ASCII may follow a backslash; leave the backslash out, or break the line elsewhere");
  }
}

/// Refuses what toml++ does not handle safely: it recurses over the parts of a dotted key without a limit, and its test
/// for spaces is undefined for some letters.
void check_raw_text(const SourceFile& source) {
  const std::string_view text = source.text();
  int dots = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const Span span{static_cast<uint32_t>(at), static_cast<uint32_t>(at)};
    if (text[at] == '"' || text[at] == '\'') {
      const size_t end = end_of_string(text, at);
      if (text.substr(at).starts_with(R"(""")")) check_backslashes(source, at, end);
      at = end;
    } else if (text[at] == '#') {
      at = std::min(text.find('\n', at), text.size()) - 1;
    } else if (utf8_length(text.substr(at)) > 1) {
      fail_at(source, span,
              "TOML takes only ASCII outside quotes; use plain spaces and straight quotes, and quote a name that has "
              "other letters");
    } else if (text[at] == '\n' || text[at] == ',') {
      dots = 0;
    } else if (text[at] == '.' && ++dots > kDeepestNesting) {
      fail_at(source, span, "the nesting of this key is deeper than {}", kDeepestNesting);
    }
  }
}

}  // namespace

SourceFile read_source(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  std::string text = File::open(path).read_all(kLargestFile);
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  if (text.find('\0') != std::string::npos) {
    throw SourceError(SourceFile(path, ""), {}, "this is not UTF-8 text, as a graph file must be");
  }
  SourceFile source(path, std::move(text));
  check_raw_text(source);
  return source;
}

Snippet snippet_at(const SourceFile& source, size_t at, std::string_view content) {
  const std::string_view raw = source.text();
  const char quote = raw[at];
  const bool is_multiline = opens_multiline(raw.substr(at));
  if (quote == '"' || quote == '\'') at += is_multiline ? 3 : 1;
  const auto line_break_at = [&](size_t where) -> size_t {
    return raw[where] == '\n' ? 1 : raw.substr(where, 2) == "\r\n" ? 2 : 0;
  };
  if (is_multiline) at += line_break_at(at);

  Snippet snippet{source, content, {}};
  snippet.offsets.reserve(content.size() + 1);
  while (snippet.offsets.size() < content.size() && at + 1 < raw.size()) {
    const bool is_escape = quote == '"' && raw[at] == '\\';
    if (is_escape && trim(raw.substr(at + 1, 1)).empty()) {
      at = raw.find_first_not_of(" \t\r\n", at + 1);
      continue;
    }
    const std::string_view rest = content.substr(snippet.offsets.size());
    snippet.offsets.insert(snippet.offsets.end(), is_escape ? std::max(utf8_length(rest), 1) : 1, at);
    if (is_escape) {
      at += raw[at + 1] == 'u' ? 6 : raw[at + 1] == 'U' ? 10 : 2;
    } else {
      at += rest[0] == '\n' ? std::max<size_t>(line_break_at(at), 1) : 1;
    }
  }
  snippet.offsets.resize(content.size() + 1, std::min(at, raw.size()));
  return snippet;
}

std::string_view advice_for(std::string_view reason, std::string_view text, size_t at) {
  const std::string_view line = text.substr(0, at).substr(text.substr(0, at).rfind('\n') + 1);
  const std::string_view rest = text.substr(at);
  if (reason.find("redefine") != std::string_view::npos) return " (it is defined twice)";
  if (reason.find("escape sequence") != std::string_view::npos) return "; text in single quotes may hold backslashes";
  if (line.ends_with('\r') || (rest.starts_with('\r') && !rest.starts_with("\r\n")))
    return "; lines must end in LF or CRLF";
  if (rest.starts_with('\n') || rest.starts_with('\r')) {
    if (std::ranges::count(line, '"') % 2 == 1) return R"(; close the string, or write a long one between """ and """)";
    if (line.find('{') != std::string_view::npos)
      return "; braces must close on the same line, so write a long entry as [table.name]";
    return "";
  }
  if (line.find('=') == std::string_view::npos) return rest.starts_with('(') ? "; a function's key goes in quotes" : "";
  const std::string_view value = trim(line.substr(line.rfind('=') + 1));
  if (line.ends_with('"') && !rest.starts_with(' ')) return "; inside double quotes, write strings in single ones";
  return value.find_first_of("\"'[") == std::string_view::npos ? "; an expression goes in double quotes" : "";
}

}  // namespace tjit
