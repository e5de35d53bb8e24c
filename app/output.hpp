#pragma once

#include <string>
#include <string_view>

#include "core/support/error.hpp"
#include "core/support/tree.hpp"

namespace tjit::app {

/// A result, on standard output. Of several ranks only the first prints.
void print_line(std::string_view line);
/// From now on results are printed on standard error, because standard output is to carry a file.
void divert_printing();
/// Fails if standard output could not take it all.
void flush_output();
/// A remark, on standard error.
void note(std::string_view line);
void warn(std::string_view message);
/// On standard error, from any rank.
void print_error(const Error& error);
/// Writes in place, so the path may name a pipe or a device. "-" is standard output.
void write_line_to(const std::string& path, std::string_view line);

/// The codes that terminals know them by.
enum class Colour : uint8_t { Bold = 1, Red = 31, Green = 32, Yellow = 33 };
/// For `print_line`. The text stays plain unless it goes to a terminal, and NO_COLOR is not set.
std::string painted(std::string_view text, Colour colour);

/// As JSON if `format` says so, and else as an s-expression of about `width` columns.
std::string render(std::string_view head, const Tree& tree, std::string_view format, size_t width = 100);

}  // namespace tjit::app
