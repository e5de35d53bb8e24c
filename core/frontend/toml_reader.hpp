#pragma once

#include <string>

#include "core/frontend/syntax.hpp"

namespace tjit {

/// Parses a graph file and every expression in it. It checks the form, and leaves the meaning of names to later stages.
Document read_toml(const std::string& path);
Document parse_toml(SourceFile source);

}  // namespace tjit
