#pragma once

#include <optional>

#include "core/frontend/declarations.hpp"

namespace tjit {

/// Everything about a graph that holds whatever the length of a chunk.
struct Analysis {
  const LoadOptions& options;
  Names names;
  Sources sources;
  Dimensions dimensions;

  Analysis(Document document, const LoadOptions& choices)
      : options(choices),
        names(std::move(document)),
        sources(names, options.inputs),
        dimensions(names, sources, options.settings) {}
};

/// Evaluates what the chosen routines need. With a slicing, the result's `chunking` has only the inputs.
LoadedGraph build(const Analysis& analysis, std::optional<Slicing> slicing);

}  // namespace tjit
