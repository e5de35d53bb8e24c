#pragma once

#include <vector>

#include "tests/standin/library/machine.hpp"

namespace standin {

struct Graph {
  struct Node {
    Work work;
    std::set<size_t> ancestors;  ///< Earlier nodes.
  };
  std::vector<Node> nodes;
};

CUgraph add_graph(std::shared_ptr<Graph> graph);
std::shared_ptr<Graph> graph_of(CUgraph handle);

}  // namespace standin
