#include "core/schedule/footprint.hpp"

#include <algorithm>
#include <numeric>

#include "core/schedule/cut.hpp"
#include "core/support/math.hpp"

namespace tjit::tile {

int64_t least_tile(const Kernel& kernel, int grid_axis) {
  int64_t tile = 1;
  for (const Stage& stage : kernel.stages) {
    if (const int axis = stage.axis_on(grid_axis); axis >= 0) tile = std::lcm(tile, stage.step(axis));
  }
  return tile;
}

void set_least_tiles(Kernel& kernel) {
  for (int axis = 0; axis < std::ssize(kernel.grid); ++axis) kernel.grid[axis].tile = least_tile(kernel, axis);
}

void grow_tile(Kernel& kernel, int grid_axis, const std::function<bool()>& is_wanted,
               const std::function<bool()>& fits) {
  GridAxis& axis = kernel.grid[grid_axis];
  while (axis.tile < axis.extent && is_wanted()) {
    const int64_t old = axis.tile;
    axis.tile = std::min(2 * old, round_up(axis.extent, least_tile(kernel, grid_axis)));
    if (fits()) continue;
    axis.tile = old;
    return;
  }
}

int64_t tile_extent(const Kernel& kernel, const Axis& axis) {
  if (axis.grid < 0) return axis.extent;
  const int64_t tile = kernel.grid[axis.grid].tile;
  return axis.halo ? tile + axis.halo->high - axis.halo->low : std::min(tile, axis.extent);
}

Shape tile_shape(const Kernel& kernel, const Stage& stage, const Store& store, const Tensor& tensor) {
  Shape shape = tensor.type.shape;
  for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
    const int axis = store.indices[dimension].as_variable();
    if (axis >= 0 && axis < stage.rank()) shape[dimension] = tile_extent(kernel, stage.axes[axis]);
  }
  return shape;
}

int64_t local_bytes(const Kernel& kernel, const Tensors& tensors) {
  int64_t bytes = 0;
  for (const Stage& stage : kernel.stages) {
    for (const Store& store : stage.stores) {
      const Tensor& tensor = tensors[store.tensor];
      if (tensor.is_local)
        bytes +=
            element_count(tile_shape(kernel, stage, store, tensor)) * bytes_of(tensor.type.dtype) + kCacheLineBytes;
    }
  }
  return bytes;
}

double reread_bytes(const Kernel& kernel) {
  double total = 0;
  for (const Stage& stage : kernel.stages) {
    if (stage.kind != Stage::Kind::Reduce || stage.rarely_loops()) continue;
    const std::vector<AxisSet> varies = dependences(stage);
    for (size_t id = 0; id < stage.values.size(); ++id) {
      if (!stage.values[id].is(Value::Kind::Load)) continue;
      double bytes = bytes_of(stage.values[id].dtype);
      bool is_reread = false;
      for (int position = 0; position < stage.rank(); ++position) {
        const Axis& axis = stage.axes[position];
        if (holds(varies[id], position)) bytes *= static_cast<double>(tile_extent(kernel, axis));
        is_reread |= !holds(varies[id], position) && tile_extent(kernel, axis) < axis.extent;
      }
      total += is_reread ? bytes : 0;
    }
  }
  return total;
}

int64_t padded_row(int64_t length) {
  constexpr int64_t kLine = kCacheLineBytes / bytes_of(DType::F32);
  if (length < 4 * kLine) return length;
  const int64_t whole_lines = round_up(length, kLine);
  return whole_lines % (kLine * kLine) == 0 ? whole_lines + kLine : whole_lines;
}

double work_of(const Kernel& kernel) {
  double work = 0;
  for (const Stage& stage : kernel.stages) work += stage.work();
  return work;
}

double items_to_share(const Kernel& kernel) {
  constexpr double kWorkWorthAThread = 1 << 16;
  return std::min<double>(kMostThreads, work_of(kernel) / kWorkWorthAThread);
}

}  // namespace tjit::tile
