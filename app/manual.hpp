#pragma once

#include <string>
#include <vector>

/// The command line described as data, and what is written from that, so that none of it can drift from the parser.
namespace tjit::app {

inline constexpr const char* kPurpose =
    "A compiler for tensor graphs: NumPy expressions in, fused CPU or GPU code out.";

struct ArgumentHelp {
  std::vector<std::string> names;  ///< Such as "-o" and "--out", or "GRAPH".
  std::string form;                ///< Of its value, such as "N" or "text|json". Empty for a flag that takes none.
  std::string summary;
};

struct CommandHelp {
  std::string name;
  std::string summary;
  std::string examples;  ///< Indented lines.
  std::vector<ArgumentHelp> operands;
  std::vector<ArgumentHelp> flags;
};

std::vector<std::string> command_names();
std::vector<CommandHelp> describe_commands();
/// What `--help` prints for a command, or for tjit itself if there is none of that name.
std::string usage_of(const std::string& command);
/// In roff.
std::string man_page();

}  // namespace tjit::app
