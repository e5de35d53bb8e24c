#pragma once

#include <cstddef>

#include "tests/standin/library/kernel_abi.hpp"

namespace standin {

struct Grid {
  unsigned blocks;
  unsigned threads;
  size_t shared_bytes;
};

/// Runs a kernel one block at a time, with a fiber for each thread. A fault is thrown as a Refusal.
/// $TJIT_STANDIN_ORDER, `forward`, `reverse` or a seed, sets the order of blocks, warps and lanes.
void run_grid(const Entry& kernel, const Grid& grid, const Word* arguments);

}  // namespace standin
