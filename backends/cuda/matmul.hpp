#pragma once

#include <functional>
#include <memory>
#include <span>

#include "backends/cuda/context.hpp"

struct cublasLtContext;

namespace tjit::cuda {

/// Loads cuBLASLt, which is slow, ahead of its first use. Any thread may call it.
void open_matmul_library();

/// cuBLASLt on one stream: products on different streams may overlap, so each needs its own workspace.
/// The context must be current throughout.
class MatmulLibrary {
 public:
  MatmulLibrary(const Context& context, CUstream stream);

  /// Chooses an algorithm for the arguments at these addresses, and gives the call that queues it.
  std::function<void()> prepare(const plan::MatmulCall& call, std::span<void* const> addresses) const;

 private:
  /// Part of the inner axis. Each piece after the first adds to c.
  std::function<void()> prepare_piece(const plan::MatmulCall& call, std::span<void* const> addresses, int64_t start,
                                      int64_t length) const;

  CUstream stream_;
  Owned<cublasLtContext*> handle_;
  std::shared_ptr<std::byte> workspace_;
};

}  // namespace tjit::cuda
