#include "core/schedule/turn_locals.hpp"

#include <algorithm>
#include <map>

#include "core/schedule/cut.hpp"
#include "core/schedule/footprint.hpp"
#include "core/schedule/map_axes.hpp"
#include "core/support/find_position.hpp"

namespace tjit::tile {
namespace {

/// Each local tensor with short rows, and its dimension that follows the last grid axis.
std::map<TensorId, int> turnable(const Kernel& kernel, const Tensors& tensors) {
  constexpr int64_t kLongestShortRow = 48;
  std::map<TensorId, int> found;
  for (const Stage& stage : kernel.stages) {
    const int axis = stage.axis_on(static_cast<int>(kernel.grid.size()) - 1);
    for (const Store& store : stage.stores) {
      const Tensor& tensor = tensors[store.tensor];
      const int dimension = find_position(store.indices, axis, &Index::as_variable);
      if (tensor.is_local && dimension + 1 < tensor.type.rank() && tensor.type.shape.back() <= kLongestShortRow)
        found[store.tensor] = dimension;
    }
  }
  return found;
}

int64_t most_items(Kernel kernel) {
  set_least_tiles(kernel);
  return kernel.items();
}

double map_all(Kernel& kernel, const Tensors& tensors, const Target& target) {
  double time = 0;
  for (Stage& stage : kernel.stages) time += map_axes(stage, tensors, target);
  return time;
}

}  // namespace

void turn_locals(Kernel& kernel, Tensors& tensors, const Target& target) {
  if (kernel.grid.empty()) return;
  const std::map<TensorId, int> dimensions = turnable(kernel, tensors);
  if (dimensions.empty()) return;
  Kernel turned = kernel;
  const double time_as_it_is = map_all(turned, tensors, target);

  std::map<TensorId, Shape> shapes;
  for (const auto& [tensor, dimension] : dimensions) {
    shapes[tensor] = tensors[tensor].type.shape;
    move_to_end(tensors[tensor].type.shape, dimension);
  }
  for (Stage& stage : turned.stages) {
    for_each_access(stage, [&](TensorId tensor, Indices& indices, bool) {
      if (dimensions.contains(tensor)) move_to_end(indices, dimensions.at(tensor));
    });
  }
  // The estimates are rough, so the gain must be clear.
  constexpr double kClearGain = 0.9;
  const bool is_quicker = map_all(turned, tensors, target) < kClearGain * time_as_it_is;
  if (is_quicker && most_items(turned) >= std::min(most_items(kernel), kMostThreads)) {
    kernel = std::move(turned);
  } else {
    for (auto& [tensor, shape] : shapes) tensors[tensor].type.shape = std::move(shape);
  }
}

}  // namespace tjit::tile
