#pragma once

// Hopper's wgmma. A step gives its sums at once, but its right operand must stay as it is until the step is awaited.

namespace standin {

struct QuadOperand {
  Word descriptor;
  bool is_transposed;
  unsigned columns;

  unsigned field(int shift) const { return static_cast<unsigned>(descriptor >> shift & 0x3fff) * 16; }

  unsigned short at(unsigned term, unsigned column) const {
    const unsigned line = is_transposed ? term : column;
    const unsigned place = is_transposed ? column : term;
    const unsigned plain = field(0) + place / 64 * field(16) + line / 8 * field(32) + line % 8 * 128 + place % 64 * 2;
    return *reinterpret_cast<const unsigned short*>(gpu->shared + (plain ^ (plain >> 3 & 0x70)));
  }

  /// Of this thread's share. Those of a quad cover the operand.
  Word digest() const {
    Word sum = 0;
    for (unsigned next = threadIdx.x % 128; next < 16 * columns; next += 128)
      sum = sum * 65599 + at(next % 16, next / 16);
    return sum;
  }
};

/// The steps that a thread has started and not awaited.
struct QuadSteps {
  static constexpr unsigned kMost = 128;
  struct {
    QuadOperand right;
    Word digest;
    unsigned batch;
  } steps[kMost];
  unsigned started, awaited, batches;
};

/// Not inline, since a shared static would keep the module from being unloaded.
static QuadSteps& own_quad_steps() {
  static QuadSteps by_thread[1024];
  return by_thread[threadIdx.x];
}

/// Its operands are its sums, four words of the left operand, the right one's descriptor, whether it adds, and whether
/// the right one is transposed.
template <float (*kWiden)(unsigned short), class... Operands>
void start_quad_step(Operands&&... operands) {
  constexpr unsigned kSums = sizeof...(operands) - 7;
  void* const all[] = {&operands...};
  Posting own{};
  for (unsigned word = 0; word < 4; ++word) own.words[word] = *static_cast<unsigned*>(all[kSums + word]);
  const bool adds = *static_cast<int*>(all[kSums + 5]) != 0;
  const QuadOperand right{*static_cast<Word*>(all[kSums + 4]), *static_cast<int*>(all[kSums + 6]) != 0, 2 * kSums};
  if (right.descriptor >> 62 != 1 || right.field(0) % 1024 >= 128 || blockDim.x % 128 != 0) __builtin_trap();
  QuadSteps& pending = own_quad_steps();
  pending.steps[pending.started++ % QuadSteps::kMost] = {right, right.digest(), pending.batches};

  const Posting* warp = gpu->meet(0, ~0U, own);
  const unsigned lane = threadIdx.x % 32;
  for (unsigned sum = 0; sum < kSums; ++sum) {
    float& result = *static_cast<float*>(all[sum]);
    double total = adds ? result : 0;
    for (unsigned term = 0; term < 16; ++term) {
      const unsigned left = warp[lane / 4 * 4 + term / 2 % 4].words[sum / 2 % 2 + term / 8 * 2] >> term % 2 * 16;
      total += double{kWiden(left & 0xffff)} * kWiden(right.at(term, sum / 4 * 8 + lane % 4 * 2 + sum % 2));
    }
    result = static_cast<float>(total);
  }
}

/// The last operand is the number of batches that may stay unfinished.
template <class... Operands>
void await_quad_steps(Operands&&... operands) {
  const void* const all[] = {&operands...};
  const auto left = static_cast<unsigned>(*static_cast<const int*>(all[sizeof...(operands) - 1]));
  for (QuadSteps& pending = own_quad_steps(); pending.awaited != pending.started; ++pending.awaited) {
    const auto& step = pending.steps[pending.awaited % QuadSteps::kMost];
    if (step.batch + left >= pending.batches) return;
    if (step.right.digest() != step.digest) __builtin_trap();
  }
}

}  // namespace standin

#define ptx_wgmma_mma_async_sync_aligned_f32_f16_f16 standin::start_quad_step<standin::from_f16>
#define ptx_wgmma_mma_async_sync_aligned_f32_bf16_bf16 standin::start_quad_step<standin::from_bf16>
#define ptx_wgmma_commit_group_sync_aligned() ++standin::own_quad_steps().batches
#define ptx_wgmma_wait_group_sync_aligned standin::await_quad_steps
#define ptx_wgmma_fence_sync_aligned(...)
#define ptx_fence_proxy_async_shared()
