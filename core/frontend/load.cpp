#include "core/frontend/load.hpp"

#include "core/frontend/chunks.hpp"
#include "core/frontend/toml_reader.hpp"

namespace tjit {

LoadedGraph load_graph(const std::string& path, const LoadOptions& options) {
  return load_graph(read_toml(path), options);
}

LoadedGraph load_graph(Document document, const LoadOptions& options) {
  const Analysis analysis(std::move(document), options);
  return options.chunk.empty() ? build(analysis, std::nullopt) : build_chunked(analysis);
}

}  // namespace tjit
