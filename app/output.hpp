#pragma once

#include <string>
#include <string_view>

#include "core/support/tree.hpp"

namespace tjit::app {

/// A result, on standard output. Of several ranks only the first prints.
void print_line(std::string_view line);
/// Fails if standard output could not take it all.
void flush_output();
/// A remark, on standard error.
void note(std::string_view line);
/// Writes in place, so the path may name a pipe or a device.
void write_line_to(const std::string& path, std::string_view line);

/// As JSON if `format` says so, and else as an s-expression of about `width` columns.
std::string render(std::string_view head, const Tree& tree, std::string_view format, size_t width = 100);

}  // namespace tjit::app
