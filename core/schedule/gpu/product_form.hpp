#pragma once

#include "core/schedule/job.hpp"

/// What the mappings of products and of attention share.
namespace tjit::tile {

/// The stage over ProductAxis. The parallel axes of neither set are the batch, and the serial ones `kInner`.
Stage in_product_form(const Stage& stage, AxisSet rows, AxisSet columns);
/// A panel that lies as its value does in memory.
Panel panel_for(const Stage& stage, const Tensors& tensors, ValueId value, int outer, int inner);
/// Whether the matrix unit may multiply operands of this dtype as they are.
bool suits_matrix_unit(DType dtype, const ScheduleOptions& options);
/// The terms that one multiplication takes from a panel at least.
int least_terms(const Stage& stage);
/// Lays `warps` warps along the rows or the columns (which for scores are the keys), with `unroll` for each thread.
void spread_warps(Stage& stage, int axis, int warps, int unroll);
/// Of all buffers of the panels.
int64_t panel_bytes(const Stage& stage);
/// One tile for each step of the parallel axes, in this order.
void grid_of_steps(Kernel& kernel, std::initializer_list<int> order);

}  // namespace tjit::tile
