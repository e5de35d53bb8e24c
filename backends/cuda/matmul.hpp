#pragma once

#include <functional>
#include <memory>
#include <span>

#include "backends/cuda/context.hpp"

struct cublasLtContext;

namespace tjit::cuda {

/// cuBLASLt on one stream: products on different streams may overlap, so each needs its own workspace.
/// The context must be current throughout.
class MatmulLibrary {
 public:
  MatmulLibrary(const Context& context, CUstream stream);

  /// Chooses an algorithm for a, b and c at these addresses, and gives the call that queues it.
  std::function<void()> prepare(const plan::MatmulCall& call, std::span<void* const> addresses) const;

 private:
  CUstream stream_;
  Owned<cublasLtContext*> handle_;
  std::shared_ptr<std::byte> workspace_;
};

}  // namespace tjit::cuda
