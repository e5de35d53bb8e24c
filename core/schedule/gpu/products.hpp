#pragma once

#include "core/schedule/job.hpp"

/// Products that a GPU's group computes together, from panels of their operands in scratch memory.
namespace tjit::tile {

constexpr int kQuadWarps = 4;
constexpr int64_t kQuadTerms = 16;     ///< In one multiplication.
constexpr int64_t kSwizzledLine = 64;  ///< Halves.
constexpr int kParts = 3;              ///< The bf16 numbers that add up to an f32.

/// If a one-stage kernel has enough reuse along two sets of axes, brings it to the form of ProductAxis and makes every
/// choice for it.
bool map_product(Kernel& kernel, const Tensors& tensors, const ScheduleOptions& options);

/// Does the same for each Blend, and moves the product that gives its scores inside it.
void map_attention(std::vector<Step>& steps, const Tensors& tensors, const ScheduleOptions& options);

/// Whether the kernel is one of those, whose tiles are settled and which no other stage joins.
inline bool is_whole_group(const Kernel& kernel) { return !kernel.stages[0].panels.empty(); }
bool is_attention(const Stage& stage);

struct AttentionParts {
  ValueId score = -1;
  ValueId weight = -1;
  Region mask;            ///< The score is -inf outside it,
  ValueId unmasked = -1;  ///< and inside it this
  double scale = 1;       ///< times this, which is positive.
};
AttentionParts attention_parts(const Stage& stage);

/// Of one buffer. Rows are padded so that neighbouring ones start in different banks.
Shape panel_shape(const Stage& stage, const Panel& panel);
/// The room for the parts of a right operand of f32 that quads multiply, and for all that are needed at once.
int64_t parts_bytes(const Stage& stage, const Panel& panel);
int64_t parts_bytes(const Stage& stage);
/// The steps that one accumulator takes before it is added to another. With equal terms, the worst that is likely, n
/// additions err by n / 2^26 of their sum. The matrix unit adds several terms before it rounds.
int64_t steps_in_run(const Stage& stage);
/// Where slices of a sum meet: [slices, rows, padded columns].
Shape slices_shape(const Stage& stage);

}  // namespace tjit::tile
