#include "core/graph/program.hpp"

namespace tjit {

std::vector<NodeId> Routine::roots() const {
  std::vector<NodeId> nodes;
  for (const Output& output : outputs) nodes.push_back(output.node);
  for (const Update& update : updates) nodes.push_back(update.node);
  if (until) nodes.push_back(*until);
  return nodes;
}

}  // namespace tjit
