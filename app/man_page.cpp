#include <fmt/format.h>

#include "app/manual.hpp"
#include "core/support/format.hpp"
#include "core/support/text.hpp"

namespace tjit::app {
namespace {

constexpr std::string_view kOpening = R"(.TH TJIT 1 "" "tjit {}" "User Commands"
.SH NAME
tjit \- compile and run tensor graphs
.SH SYNOPSIS
.B tjit
.I COMMAND
.RI [ ARGUMENT ...]
.SH DESCRIPTION
{}
A graph is a TOML file of expressions, or an ONNX model.
Results go to standard output, and all else to standard error.
.SH COMMANDS
)";

constexpr std::string_view kClosing = R"(.SH ENVIRONMENT
.TP
.B CC
The C compiler, GCC or Clang, with any arguments.
.TP
.B TJIT_CACHE_DIR
The kernel cache; by default $XDG_CACHE_HOME/tjit, else \(ti/.cache/tjit.
.TP
.B TJIT_CACHE_LIMIT
Its size, such as 200M; by default 1G.
.TP
.B NO_COLOR
If it is not empty, nothing is printed in colour.
.SH EXIT STATUS
0 for success; 1 if a comparison failed; 2 for bad usage, a bad graph or bad input;
3 if the machine lacks something; 70 for a bug in tjit.
.SH SEE ALSO
The pages in share/doc/tjit describe the graph file, every function and the runtime.)";

/// Text that roff prints as it is, even at the start of a line.
std::string literal(std::string_view text) {
  std::string escaped = "\\&";
  for (const char character : text) {
    escaped += character == '\\'   ? "\\e"
               : character == '-'  ? "\\-"
               : character == '\'' ? "\\(aq"
               : character == '~'  ? "\\(ti"
                                   : std::string(1, character);
  }
  return escaped;
}

std::string entry_for(const ArgumentHelp& argument) {
  return fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", literal(fmt::to_string(fmt::join(argument.names, ", "))),
                     literal(argument.form), literal(argument.summary));
}

std::string section_for(const CommandHelp& command) {
  std::string text = fmt::format(".SS tjit {}\n{}.\n", command.name, literal(command.summary));
  for (const ArgumentHelp& operand : command.operands) text += entry_for(operand);
  for (const ArgumentHelp& flag : command.flags) text += flag.names.back() == "--help" ? "" : entry_for(flag);
  text += ".PP\n.nf\n";
  for (const std::string& line : parts_of(command.examples, '\n')) text += literal(line) + '\n';
  return text + ".fi\n";
}

}  // namespace

std::string man_page() {
  std::string page = fmt::format(kOpening, TJIT_VERSION, kPurpose);
  for (const CommandHelp& command : describe_commands()) page += section_for(command);
  return page.append(kClosing);
}

}  // namespace tjit::app
