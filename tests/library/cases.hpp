#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/graph/program.hpp"

namespace tjit {

/// The lines of a file in `cases/`, without comments and blank lines.
std::vector<std::string> case_lines(std::string_view file);
/// The program for `cases/operands.toml` followed by `rest`, which begins among its functions.
Program load_case(const std::string& rest);
/// The outputs of that program, from the reference interpreter.
std::vector<HostTensor> run_case(const std::string& rest);

}  // namespace tjit
