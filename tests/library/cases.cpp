#include "tests/library/cases.hpp"

#include <sstream>

#include "core/frontend/load.hpp"
#include "core/reference/reference.hpp"
#include "tests/scratch.hpp"

namespace tjit {
namespace {

std::string case_file(std::string_view file) {
  return read_file(join_path(TJIT_SOURCE_DIR "/tests/library/cases", file));
}

}  // namespace

std::vector<std::string> case_lines(std::string_view file) {
  std::vector<std::string> lines;
  std::istringstream text(case_file(file));
  for (std::string line; std::getline(text, line);) {
    if (!line.empty() && !line.starts_with('#')) lines.push_back(line);
  }
  return lines;
}

Program load_case(const std::string& rest) {
  const Scratch scratch;
  return load_graph(scratch.write("case.toml", case_file("operands.toml") + rest), {}).program;
}

std::vector<HostTensor> run_case(const std::string& rest) {
  const Program program = load_case(rest);
  return Interpreter(program).run(program.routines[0], 1);
}

}  // namespace tjit
