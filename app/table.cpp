#include "app/table.hpp"

#include <fmt/format.h>

#include "core/support/format.hpp"

namespace tjit::app {
namespace {

std::string csv_field(const std::string& text) {
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char character : text) quoted.append(character == '"' ? 2 : 1, character);
  return quoted + '"';
}

std::string markdown_cell(const std::string& text) {
  std::string escaped;
  for (const char character : text) {
    if (character == '|' || character == '\\') escaped += '\\';
    escaped += character == '\n' ? ' ' : character;
  }
  return escaped;
}

std::string row_of(Cells cells, std::string (*spell)(const std::string&), std::string_view separator) {
  for (std::string& cell : cells) cell = spell(cell);
  return fmt::to_string(fmt::join(cells, separator));
}

}  // namespace

std::string csv_row(const Cells& cells) { return row_of(cells, csv_field, ","); }

std::string markdown_row(const Cells& cells) { return fmt::format("| {} |", row_of(cells, markdown_cell, " | ")); }

std::string markdown_heading(const Cells& cells) {
  return fmt::format("{}\n{}", markdown_row(cells), markdown_row(Cells(cells.size(), "---")));
}

}  // namespace tjit::app
