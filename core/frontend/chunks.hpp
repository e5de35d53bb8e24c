#pragma once

#include "core/frontend/analysis.hpp"

namespace tjit {

/// Under --chunk: builds the program for a slice, and for a shorter last one, and finds how their outputs join.
LoadedGraph build_chunked(const Analysis& analysis);

}  // namespace tjit
