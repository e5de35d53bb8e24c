#pragma once

// fmt::format, from the lightest header that has it. From version 11 on this brings fmt::join too, so a file that adds
// <fmt/format.h> for that builds with every version.
#include <fmt/core.h>
#if FMT_VERSION >= 110000
#include <fmt/ranges.h>
#endif
