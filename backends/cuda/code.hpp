#pragma once

#include <future>
#include <span>
#include <vector>

#include "backends/cuda/context.hpp"

namespace tjit::cuda {

struct Code : driver::Code {
  struct Kernel {
    const plan::Kernel* launch_shape;
    CUfunction function;
    /// Before it uses what a step writes, it waits for earlier kernels. So it may be launched before they end.
    bool starts_early = false;
  };
  std::vector<Owned<CUmodule>> modules;
  std::vector<Kernel> kernels;          ///< In the plan's order.
  std::span<const plan::Launch> setup;  ///< These write what kernels read without waiting, so none starts early.
  std::future<void> opening_matmul_library;
};

/// A kernel with its arguments.
class KernelLaunch {
 public:
  /// `bound` holds a KernelCall.
  KernelLaunch(const Code& code, const driver::BoundLaunch& bound);

  void add_argument(uint64_t word) { words_.push_back(word); }
  /// `follows_step_work` says that the stream's latest work is a launch of this step or the one before.
  void queue(CUstream stream, bool follows_step_work) const;

 private:
  const Code::Kernel* kernel_;
  bool may_start_early_;
  std::vector<uint64_t> words_;
};

}  // namespace tjit::cuda
