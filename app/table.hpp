#pragma once

#include <string>
#include <vector>

/// Rows of a table, one at a time, with no line break at the end. A cell may hold any text.
namespace tjit::app {

using Cells = std::vector<std::string>;

std::string csv_row(const Cells& cells);
std::string markdown_row(const Cells& cells);
/// The row, and the rule under it that makes it a heading.
std::string markdown_heading(const Cells& cells);

}  // namespace tjit::app
