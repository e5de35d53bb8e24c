#include "core/schedule/choose_layouts.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/schedule/stage_copy.hpp"
#include "core/support/find_position.hpp"

namespace tjit::tile {
namespace {

constexpr int64_t kFewestChannels = 16;

/// A parallel axis along which, of all that the stage's loop reads, only fixed tensors vary; or -1.
int axis_of_weights(const Stage& stage, const Tensors& tensors) {
  const std::vector<AxisSet> varies = dependences(stage);
  AxisSet of_fixed = 0;
  AxisSet of_others = 0;
  for (size_t id = 0; id < stage.values.size(); ++id) {
    if (!stage.values[id].is(Value::Kind::Load) || (varies[id] & stage.serial_axes()) == 0) continue;
    (tensors[stage.values[id].tensor].is_fixed ? of_fixed : of_others) |= varies[id];
  }
  for (int axis = stage.parallel; axis-- > 0;) {
    if (holds(of_fixed & ~of_others, axis) && stage.axes[axis].extent >= kFewestChannels) return axis;
  }
  return -1;
}

/// The same stage, with one axis last among the parallel ones, or among the serial ones.
Stage with_axis_last(const Stage& stage, int axis) {
  const int last = (stage.is_serial(axis) ? stage.rank() : stage.parallel) - 1;
  std::vector<Axis> axes = stage.axes;
  std::rotate(axes.begin() + axis, axes.begin() + axis + 1, axes.begin() + last + 1);
  Indices values;
  for (int old = 0; old < stage.rank(); ++old) {
    const int position = old == axis ? last : (old > axis && old <= last ? old - 1 : old);
    values.push_back(Index::variable(position, stage.axes[old].extent));
  }
  return with_axes(stage, axes, stage.parallel, values);
}

class LayoutChooser {
 public:
  LayoutChooser(const std::vector<Step>& steps, Tensors& tensors) : tensors_(tensors) {
    for (const Step& step : steps) {
      if (const auto* call = std::get_if<Call>(&step)) read_by_calls_.insert(call->operands[0].tensor);
    }
  }

  void visit(Stage& stage) {
    int inherited = -1;
    int summed = -1;
    for (Value& load : stage.values) {
      const auto found = load.is(Value::Kind::Load) ? turned_.find(load.tensor) : turned_.end();
      if (found == turned_.end()) continue;
      move_to_end(load.indices, found->second);
      const int axis = (load.indices.back() - load.indices.back().constant()).as_variable();
      if (axis >= 0 && axis < stage.rank()) (stage.is_serial(axis) ? summed : inherited) = axis;
    }
    if (stage.kind > Stage::Kind::Reduce) return;
    const int own = axis_of_weights(stage, tensors_);
    const int channels = own >= 0 ? own : inherited;
    if (channels >= 0 && turn(stage.stores[0], channels)) stage = with_axis_last(stage, channels);
    if (summed >= 0) stage = with_axis_last(stage, summed);
  }

 private:
  bool turn(Store& store, int axis) {
    Tensor& tensor = tensors_[store.tensor];
    const int dimension = find_position(store.indices, axis, &Index::as_variable);
    const bool is_free =
        tensor.buffer < 0 && !tensor.is_patched && !tensor.is_pinned && !read_by_calls_.contains(store.tensor);
    if (!is_free || dimension + 1 >= tensor.type.rank() || tensor.type.rank() < 3) return false;
    tensor.layout = axis_variables(tensor.type.shape);
    move_to_end(tensor.layout, dimension);
    move_to_end(tensor.type.shape, dimension);
    move_to_end(store.indices, dimension);
    turned_[store.tensor] = dimension;
    return true;
  }

  Tensors& tensors_;
  std::unordered_set<TensorId> read_by_calls_;
  std::unordered_map<TensorId, int> turned_;  ///< The dimension that went last.
};

}  // namespace

void choose_layouts(std::vector<Step>& steps, Tensors& tensors) {
  LayoutChooser chooser(steps, tensors);
  for (Step& step : steps) {
    if (auto* kernel = std::get_if<Kernel>(&step)) chooser.visit(kernel->stages[0]);
  }
}

}  // namespace tjit::tile
