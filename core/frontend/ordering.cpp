#include "core/frontend/ordering.hpp"

#include <algorithm>
#include <cstdint>
#include <numeric>

namespace tjit {

Ordering order_from(const std::vector<int>& roots, const Edges& edges) {
  enum class Mark : uint8_t { New, Open, Done };
  std::vector<Mark> marks(edges.size());
  std::vector<size_t> followed(edges.size());
  Ordering result;
  std::vector<int> path;
  for (const int root : roots) {
    if (marks[root] == Mark::New) path.push_back(root);
    while (!path.empty()) {
      const int at = path.back();
      marks[at] = Mark::Open;
      if (followed[at] == edges[at].size()) {
        marks[at] = Mark::Done;
        result.order.push_back(at);
        path.pop_back();
      } else if (const int next = edges[at][followed[at]++]; marks[next] == Mark::New) {
        path.push_back(next);
      } else if (marks[next] == Mark::Open) {
        result.cycle.assign(std::ranges::find(path, next), path.end());
        return result;
      }
    }
  }
  return result;
}

std::vector<int> cycle_in(const Edges& edges) {
  std::vector<int> all(edges.size());
  std::iota(all.begin(), all.end(), 0);
  return order_from(all, edges).cycle;
}

}  // namespace tjit
