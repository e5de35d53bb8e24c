#include "core/schedule/pack_operands.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/schedule/access_pattern.hpp"
#include "core/schedule/footprint.hpp"
#include "core/schedule/map_axes.hpp"
#include "core/schedule/stage_copy.hpp"
#include "core/support/math.hpp"

namespace tjit::tile {
namespace {

/// A packed copy of what one load reads: [other parallel axes..., panel, serial axes..., position in the panel], where
/// a panel is one step of the lane axis. A load that is the same in every lane has no panels.
class Packing {
 public:
  Packing(const Kernel& kernel, const Stage& reader, const AccessPattern& access, bool widens)
      : kernel_(kernel), reader_(reader), access_(access) {
    tensor_.type.dtype = widens && is_half(access.dtype) ? DType::F32 : access.dtype;
    const bool has_panels = holds(access.varies, reader.lane_axis);
    for (int axis = 0; axis < reader.parallel; ++axis) {
      if (axis != reader.lane_axis) add_dimension(axis, 1);
    }
    if (has_panels) add_dimension(reader.lane_axis, reader.step(reader.lane_axis));
    for (int axis = reader.parallel; axis < reader.rank(); ++axis) add_dimension(axis, 1);
    if (!has_panels) {
      tensor_.local_shape.back() = padded_row(tensor_.local_shape.back());
      return;
    }
    const int64_t width = reader.step(reader.lane_axis);
    indices_.push_back(reader.variables()[reader.lane_axis] % width);
    tensor_.type.shape.push_back(std::min(width, round_up(reader.axes[reader.lane_axis].extent, reader.lanes)));
    tensor_.local_shape.push_back(tensor_.type.shape.back());
    tensor_.local_origin.emplace_back();
  }

  const Tensor& tensor() const { return tensor_; }
  int64_t tile_bytes() const { return element_count(tensor_.local_shape) * bytes_of(tensor_.type.dtype); }

  /// The stage that fills tensor `packed`: a map over the axes that the load varies along.
  Stage filler(TensorId packed, bool follows_tiles) const {
    Stage stage{.nodes = reader_.nodes};
    Indices values(reader_.rank());
    const auto add_axis = [&](int axis) {
      if (!holds(access_.varies, axis)) return;
      values[axis] = Index::variable(stage.parallel++, reader_.axes[axis].extent);
      stage.axes.push_back({reader_.axes[axis].extent, 1, follows_tiles ? reader_.axes[axis].grid : -1});
    };
    for (int axis = 0; axis < reader_.rank(); ++axis) {
      if (axis != reader_.lane_axis) add_axis(axis);
    }
    add_axis(reader_.lane_axis);
    StageCopier copier(reader_, stage, values);
    const ValueId loaded = copier.copy(access_.value);
    stage.values.push_back({.kind = Value::Kind::Map, .dtype = tensor_.type.dtype, .operands = {loaded}});
    stage.stores.push_back({packed, copier.translate(indices_), static_cast<ValueId>(stage.values.size()) - 1});
    return compacted(stage);
  }

  /// What replaces the load. A widened value is already rounded, so it may keep its wider type.
  Value load(TensorId packed) const {
    return {.kind = Value::Kind::Load, .dtype = tensor_.type.dtype, .tensor = packed, .indices = indices_};
  }

 private:
  void add_dimension(int position, int64_t width) {
    if (!holds(access_.varies, position)) return;
    const Axis& axis = reader_.axes[position];
    indices_.push_back(reader_.variables()[position] / width);
    tensor_.type.shape.push_back(ceil_div(axis.extent, width));
    tensor_.local_shape.push_back(ceil_div(tile_extent(kernel_, axis), width));
    tensor_.local_origin.push_back(
        axis.grid < 0 ? 0 : kernel_.tile_number(axis.grid) * (kernel_.grid[axis.grid].tile / width));
  }

  const Kernel& kernel_;
  const Stage& reader_;
  const AccessPattern& access_;
  Tensor tensor_;
  Indices indices_;
};

/// Whether the reduction's steps already read consecutive vectors, with nothing to mask.
bool is_packed_already(const Stage& stage, const AccessPattern& access) {
  const std::optional<int64_t> advance = access.strides[stage.rank() - 1];
  return access.strides[stage.lane_axis] == 1 && access.masked == 0 && advance &&
         std::abs(*advance) <= 2 * stage.step(stage.lane_axis);
}

/// A half float may be packed wide only if all that is done with it is to widen it.
bool is_only_widened(const Stage& stage, ValueId load) {
  return is_half(stage.values[load].dtype) &&
         std::ranges::all_of(stage.values,
                             [&](const Value& user) {
                               return std::ranges::count(user.operands, load) == 0 ||
                                      (user.is(ScalarOp::Cast) && user.dtype == DType::F32);
                             }) &&
         std::ranges::count(stage.stores, load, &Store::value) == 0;
}

/// Each element is read this often in a product that is bound by arithmetic, not by memory.
constexpr double kOften = 16;
/// The most that one tile packs, in multiples of the cache.
constexpr int64_t kLargestPackInCaches = 8;

bool repays_packing(const Stage& stage, const AccessPattern& access) {
  const bool widens = is_only_widened(stage, access.value);
  if (!holds(access.varies, stage.lane_axis)) return is_awkward_broadcast(stage, access);
  const double reuse = panel_reuse(stage, access);
  if (access.strides[stage.lane_axis] != 1) return reuse >= 2;
  return reuse >= kOften && (widens || !is_packed_already(stage, access));
}

class Packer {
 public:
  Packer(Kernel& kernel, Tensors& tensors, const ScheduleOptions& options, Preparation& preparation)
      : kernel_(kernel), tensors_(tensors), options_(options), preparation_(preparation) {}

  /// Gives the stages that must run ahead of `stage`.
  std::vector<Stage> pack_for(Stage& stage) {
    if (stage.kind != Stage::Kind::Reduce || stage.lane_axis < 0 || stage.is_serial(stage.lane_axis) ||
        stage.rarely_loops())
      return {};
    AxisSet ragged = 0;
    for (int axis = 0; axis < stage.rank(); ++axis) ragged |= stage.axes[axis].halo ? AxisSet{1} << axis : 0;
    std::vector<Stage> fillers;
    for (const AccessPattern& access : access_patterns(stage, tensors_, stage.lanes)) {
      if (access.is_store() || access.is_dynamic || prepare(stage, access) || (access.varies & ragged) != 0 ||
          !repays_packing(stage, access))
        continue;
      const Packing packing(kernel_, stage, access, is_only_widened(stage, access.value));
      if (packing.tile_bytes() > kLargestPackInCaches * options_.target.cache_bytes) continue;
      const TensorId packed = add(packing.tensor());
      tensors_[packed].is_local = true;
      Stage filler = packing.filler(packed, true);
      if (!map_within_tiles(filler)) continue;
      fillers.push_back(std::move(filler));
      stage.values[access.value] = packing.load(packed);
    }
    stage = compacted(stage);
    return fillers;
  }

 private:
  TensorId add(const Tensor& tensor) {
    tensors_.push_back(tensor);
    return static_cast<TensorId>(tensors_.size()) - 1;
  }

  /// The tiles are fixed by now, so a filler's steps must divide them. Fails if its lanes do not.
  bool map_within_tiles(Stage& filler) const {
    map_axes(filler, tensors_, options_.target);
    for (int axis = 0; axis < filler.rank(); ++axis) {
      const int grid = filler.axes[axis].grid;
      if (grid < 0 || kernel_.grid[grid].tiles() == 1) continue;
      while (kernel_.grid[grid].tile % filler.step(axis) != 0 && filler.axes[axis].unroll > 1)
        --filler.axes[axis].unroll;
      if (kernel_.grid[grid].tile % filler.step(axis) != 0) return false;
    }
    return true;
  }

  /// Has a load of a fixed tensor read a copy that is packed before the first step, if that is better.
  bool prepare(Stage& stage, const AccessPattern& access) {
    const Tensor source = tensors_[stage.values[access.value].tensor];
    const double reuse = panel_reuse(stage, access);
    if (!options_.prepares_weights || !source.is_fixed || reuse == 0) return false;
    // Widening doubles what is read from memory, which only repays if each element is then used often.
    const bool widens = reuse >= kOften && is_only_widened(stage, access.value);
    if (is_packed_already(stage, access) && !widens) return false;
    const Packing packing(kernel_, stage, access, widens);
    // Overlapping windows and narrow panels would make the copy much larger than its source.
    constexpr int64_t kHarmlessGrowth = 4096;
    if (packing.tensor().type.size() > 2 * source.type.size() + kHarmlessGrowth) return false;

    Stage filler = packing.filler(0, false);
    // Jobs number their tensors apart, so a copy is known by the buffer that it comes from.
    Stage anonymous = filler;
    anonymous.values[0].tensor = source.buffer;
    const std::string key =
        fmt::format("{} {} {}", to_string(source.type), to_string(packing.tensor().type), to_string(anonymous));
    const auto [entry, is_new] = preparation_.known.emplace(key, 0);
    if (is_new) {
      entry->second = filler.stores[0].tensor =
          add({.type = packing.tensor().type, .is_fixed = true, .is_prepared = true});
      preparation_.stages.push_back(std::move(filler));
    }
    stage.values[access.value] = packing.load(entry->second);
    return true;
  }

  Kernel& kernel_;
  Tensors& tensors_;
  const ScheduleOptions& options_;
  Preparation& preparation_;
};

}  // namespace

void pack_operands(Kernel& kernel, Tensors& tensors, const ScheduleOptions& options, Preparation& preparation) {
  Packer packer(kernel, tensors, options, preparation);
  std::vector<Stage> stages;
  for (Stage& stage : kernel.stages) {
    for (Stage& filler : packer.pack_for(stage)) stages.push_back(std::move(filler));
    stages.push_back(stage);
  }
  kernel.stages = std::move(stages);
}

}  // namespace tjit::tile
