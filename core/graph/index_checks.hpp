#pragma once

#include "core/graph/graph.hpp"

namespace tjit {

/// Makes a Check's failure an ordinary result, since kernels only clamp. `fault` is an i64 scalar that starts at 0;
/// this gives its next value, which is an index that fails the check, unless it holds one already.
NodeId next_fault(Graph& graph, NodeId check, NodeId fault);

}  // namespace tjit
