#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/plan/plan.hpp"
#include "core/support/tree.hpp"

namespace tjit::app {

/// One launch in the user's terms, as every report shows it. It does not need its plan.
struct LaunchFacts {
  struct Node {
    std::string path;
    int line = 0;
    std::string label;  ///< Both of those, fit to print.
  };

  LaunchFacts() = default;
  LaunchFacts(const plan::Plan& plan, const plan::Procedure& owner, int index);

  std::vector<std::string> labels() const;
  /// As many labels as fit in about `width` columns, and a count of the rest.
  std::string brief_nodes(size_t width = 60) const;
  /// "4 tiles, 1.5 MiB moved, 3.1e+06 operations"
  std::string workload() const;
  /// Operations for each byte.
  double intensity() const;
  Tree describe() const;

  std::string procedure;
  int launch = 0;
  std::string kernel;
  std::vector<Node> nodes;
  int64_t items = 0;  ///< None, for a library's call.
  double bytes = 0;
  double arithmetic = 0;
  DType precision = DType::F32;  ///< F64 or a half float if it touches one.
};

}  // namespace tjit::app
