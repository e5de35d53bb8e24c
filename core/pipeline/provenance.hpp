#pragma once

#include <string>
#include <vector>

#include "core/graph/computation.hpp"
#include "core/plan/plan.hpp"

namespace tjit {

struct Assembly;
struct ScheduledAgenda;

/// A value that a procedure keeps in device memory.
struct Holding {
  int buffer = 0;
  std::vector<int> writers;  ///< The launches that fill it, in order. It is whole after the last.
  std::vector<int> readers;  ///< The others that use it.
  /// Its node in the scheduled graph, or -1 for what the scheduler made for itself, such as a packed copy.
  NodeId node = -1;
  Index position;  ///< Of the node's element (i0, i1, ...) in the buffer.
  std::string reason;
};

/// What ties a plan's buffers to the graph that it computes. The plan itself runs without any of it.
struct Provenance {
  Computation scheduled;               ///< The graph after every rewrite. The launches' `nodes` are its.
  std::vector<int> parameter_buffers;  ///< For each number that a Parameter may have, its buffer or -1.
  /// For the set-up and then each routine, in the order in which they become whole.
  std::vector<std::vector<Holding>> holdings;
};

Provenance trace_provenance(Computation computation, const ScheduledAgenda& scheduled, const Assembly& assembly);

}  // namespace tjit
