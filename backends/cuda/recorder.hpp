#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "backends/cuda/branches.hpp"
#include "backends/cuda/code.hpp"
#include "backends/cuda/matmul.hpp"

namespace tjit::cuda {

/// Turns one queue's launches into CUDA graphs, in which independent launches are parallel branches.
/// Its graphs share workspaces, so they must not run at the same time, nor outlive it.
class Recorder {
 public:
  Recorder(const Context& context, bool urgent) : context_(context), urgent_(urgent) {}

  Owned<CUgraphExec> record(const Code& code, std::span<const driver::BoundLaunch> launches);

 private:
  /// A stream that only ever captures.
  struct Branch {
    Owned<CUstream> stream;
    std::optional<MatmulLibrary> matmul;
  };

  Branch& branch(int number);
  std::function<void()> prepare(const Code& code, const driver::BoundLaunch& bound, const Place& place);
  /// Gives the calls that queue all the launches, starting and ending on branch 0.
  std::function<void()> prepare(const Code& code, std::span<const driver::BoundLaunch> launches);
  void queue_on_branches(std::span<const Place> places, std::span<const std::function<void()>> calls);
  /// Captures what `queue` queues: into `graph`, or if that is null into a new one. Gives the graph.
  CUgraph capture(CUgraph graph, const std::function<void()>& queue);
  Owned<CUgraph> gated_graph(const Code& code, const driver::BoundLaunch& gate, const std::function<void()>& queue);

  const Context& context_;
  bool urgent_;
  std::deque<Branch> branches_;
};

}  // namespace tjit::cuda
