#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/support/error.hpp"

namespace tjit {

/// The bytes from `begin` up to `end` of a source file.
struct Span {
  uint32_t begin = 0;
  uint32_t end = 0;
};

/// Counted from 1, and columns in characters.
struct Position {
  int line = 1;
  int column = 1;
};

/// The text of a file that errors point into.
class SourceFile {
 public:
  SourceFile() = default;
  SourceFile(std::string path, std::string text);

  const std::string& path() const { return path_; }
  const std::string& text() const { return text_; }
  Position position_of(uint32_t offset) const;
  uint32_t offset_of(Position position) const;
  /// "FILE:LINE:COLUMN: LABEL: MESSAGE", then the line, clipped if it is long, and a marker under the span.
  std::string annotate(Span span, std::string_view label, std::string_view message) const;

 private:
  /// A byte of a character other than its first. Knowing them all, a column is found without walking its line.
  struct Tail {
    uint32_t offset;
    uint32_t characters_before;
  };

  int64_t characters_before(uint32_t offset) const;

  std::string path_;
  std::string text_;
  std::vector<uint32_t> line_starts_{0};
  std::vector<Tail> tails_;
};

/// An error whose message is complete: it starts with "FILE:LINE:COLUMN: error:".
class SourceError : public Error {
 public:
  using Error::Error;
  SourceError(const SourceFile& file, Span span, std::string_view message, ExitStatus status = ExitStatus::BadInput)
      : Error(status, file.annotate(span, "error", message)) {}
};

/// What to print on standard error for any error, with its line break.
std::string report_of(const Error& error);

}  // namespace tjit
