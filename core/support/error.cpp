#include "core/support/error.hpp"

namespace tjit {

void bug(std::string_view what) { throw Error(ExitStatus::Bug, fmt::format("a bug in tjit: {}", what)); }

}  // namespace tjit
