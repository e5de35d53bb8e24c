#include "core/schedule/finish_kernel.hpp"

#include <algorithm>

#include "core/schedule/footprint.hpp"
#include "core/support/math.hpp"

namespace tjit::tile {
namespace {

Index flat_position(const Tensor& tensor, const Indices& indices) {
  if (!tensor.is_local) return address(tensor, indices);
  return flatten(indices, tensor.local_shape) - flatten(tensor.local_origin, tensor.local_shape);
}

/// Tensors in one buffer are one array, so that no written argument overlaps another.
bool is_same_memory(const Tensors& tensors, TensorId a, TensorId b) {
  return a == b || (tensors[a].buffer >= 0 && tensors[a].buffer == tensors[b].buffer);
}

std::vector<Array> collect_arrays(const Kernel& kernel, const Tensors& tensors) {
  std::vector<Array> arrays;
  for (const Stage& stage : kernel.stages) {
    for_each_access(stage, [&](TensorId tensor, const Indices& indices, bool is_store) {
      const int64_t start = tensors[tensor].is_local ? 0 : address(tensors[tensor], indices).constant();
      // Offsets keep whole vectors aligned.
      constexpr int kVectorBytes = 16;
      constexpr int kFewestLanes = 4;
      const int64_t alignment = std::max(kFewestLanes, kVectorBytes / bytes_of(tensors[tensor].type.dtype));
      const int64_t offset = std::clamp<int64_t>(start, 0, tensors[tensor].type.size() - 1) / alignment * alignment;
      auto array = std::ranges::find_if(
          arrays, [&](const Array& known) { return is_same_memory(tensors, known.tensor, tensor); });
      if (array == arrays.end())
        array = arrays.insert(array, {tensors[tensor].type.dtype, false, -1, tensor, offset, tensors[tensor].is_fixed});
      array->written |= is_store;
      array->offset = std::min(array->offset, offset);
    });
  }
  std::stable_partition(arrays.begin(), arrays.end(),
                        [&](const Array& array) { return !tensors[array.tensor].is_local; });
  return arrays;
}

/// The first and the last stage to use each array. What a stage leaves for later items to share lives throughout.
std::vector<Range> lives_of_arrays(const Kernel& kernel) {
  std::vector<Range> lives(kernel.arrays.size(), {INT32_MAX, -1});
  for (int position = 0; position < std::ssize(kernel.stages); ++position) {
    const bool is_kept = shared_items(kernel, kernel.stages[position]) > 1;
    for_each_access(kernel.stages[position], [&](int array, const Indices&, bool) {
      Range& life = lives[array];
      life = is_kept ? Range{0, INT32_MAX}
                     : Range{std::min<int64_t>(life.low, position), std::max<int64_t>(life.high, position)};
    });
  }
  return lives;
}

/// Gives each local array the lowest place that no other needs while it lives.
void place_in_scratch(Kernel& kernel, const Tensors& tensors) {
  const std::vector<Range> lives = lives_of_arrays(kernel);
  const auto bytes = [&](const Array& array) {
    return round_up(element_count(tensors[array.tensor].local_shape) * bytes_of(array.dtype), kCacheLineBytes);
  };
  for (size_t id = 0; id < kernel.arrays.size(); ++id) {
    Array& array = kernel.arrays[id];
    if (!tensors[array.tensor].is_local) continue;
    std::vector<Range> taken;
    for (size_t earlier = 0; earlier < id; ++earlier) {
      const Array& other = kernel.arrays[earlier];
      if (other.scratch_offset < 0 || lives[earlier].high < lives[id].low || lives[id].high < lives[earlier].low)
        continue;
      taken.push_back({other.scratch_offset, other.scratch_offset + bytes(other)});
    }
    std::ranges::sort(taken, {}, &Range::low);
    array.scratch_offset = 0;
    for (const Range& place : taken) {
      if (place.low < array.scratch_offset + bytes(array))
        array.scratch_offset = std::max(array.scratch_offset, place.high);
    }
    kernel.scratch_bytes = std::max(kernel.scratch_bytes, array.scratch_offset + bytes(array));
  }
}

}  // namespace

int64_t shared_items(const Kernel& kernel, const Stage& stage) {
  int64_t items = 1;
  for (int grid = static_cast<int>(kernel.grid.size()) - 1; grid >= 0 && stage.axis_on(grid) < 0; --grid)
    items *= kernel.grid[grid].tiles();
  return items;
}

void finish_kernel(Kernel& kernel, const Tensors& tensors) {
  kernel.arrays = collect_arrays(kernel, tensors);
  const auto rebase = [&](TensorId& tensor, const Index& position) {
    const auto array = std::ranges::find_if(
        kernel.arrays, [&](const Array& known) { return is_same_memory(tensors, known.tensor, tensor); });
    tensor = static_cast<int>(array - kernel.arrays.begin());
    return position - array->offset;
  };
  for (Stage& stage : kernel.stages) {
    for_each_access(stage, [&](TensorId& tensor, Indices& indices, bool) {
      indices = {rebase(tensor, flat_position(tensors[tensor], indices))};
    });
    for (Prefetch& prefetch : stage.prefetches) prefetch.position = rebase(prefetch.tensor, prefetch.position);
  }
  place_in_scratch(kernel, tensors);
}

}  // namespace tjit::tile
