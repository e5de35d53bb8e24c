#include "core/schedule/fuse_stages.hpp"

#include <algorithm>
#include <map>

#include "core/schedule/footprint.hpp"
#include "core/schedule/fusion_rules.hpp"
#include "core/schedule/gpu/products.hpp"

namespace tjit::tile {
namespace {

/// These bound a kernel, so that compile time grows in step with the graph.
constexpr size_t kMostStages = 10;
constexpr size_t kMostValues = 320;
constexpr int64_t kWidestHalo = 16;
/// Neighbouring tiles both compute their halo, which for a long reduction costs more than storing it.
constexpr double kLongestRepeatedLoop = 32;
/// Work that one thread, or one block of a GPU, does sooner than a second one could be told to.
constexpr double kWorkOfAnItem = 1 << 15;
constexpr int kRecentKernels = 8;

/// How a new stage would follow one of a kernel's grid axes.
struct Tie {
  int axis = -1;
  Range halo;
};

/// The producer's axis that a load moves along in step with a grid axis, and how far around the tile it reaches.
std::optional<Tie> tie_of_load(const Stage& reader, const Value& load, int grid, const Store& store) {
  const int reading = reader.axis_on(grid);
  for (size_t dimension = 0; reading >= 0 && dimension < load.indices.size(); ++dimension) {
    const int64_t shift = load.indices[dimension].constant();
    const int axis = store.indices[dimension].as_variable();
    if (axis < 0 || (load.indices[dimension] - shift).as_variable() != reading) continue;
    const Range halo = reader.axes[reading].halo.value_or(Range{});
    return Tie{axis, {halo.low + shift, halo.high + shift}};
  }
  return std::nullopt;
}

std::optional<Tie> tie_to_readers(const Kernel& kernel, int grid, const Stage& producer) {
  const Store& store = producer.stores[0];
  std::optional<Tie> all;
  for (const Stage& reader : kernel.stages) {
    for (const Value& load : reader.values) {
      if (!load.is(Value::Kind::Load) || load.tensor != store.tensor) continue;
      const std::optional<Tie> tie = tie_of_load(reader, load, grid, store);
      if (!tie || producer.is_serial(tie->axis) || (all && all->axis != tie->axis)) return std::nullopt;
      all = all ? Tie{tie->axis, {std::min(all->halo.low, tie->halo.low), std::max(all->halo.high, tie->halo.high)}}
                : *tie;
    }
  }
  return all;
}

/// The stage's axis that walks through a large input as a grid axis of the kernel does.
std::optional<Tie> tie_to_siblings(const Kernel& kernel, int grid, const Stage& stage, const Tensors& tensors) {
  constexpr int64_t kLarge = 1 << 12;
  // A stage that uses each element more often than this does not wait for memory.
  constexpr double kMostReuse = 16;
  const auto large_loads = [&](const Stage& of) {
    std::map<TensorId, Index> loads;
    for_each_access(of, [&](TensorId tensor, const Indices& indices, bool is_store) {
      const auto size = static_cast<double>(tensors[tensor].type.size());
      if (!is_store && size >= kLarge && size * kMostReuse >= of.points())
        loads.emplace(tensor, address(tensors[tensor], indices));
    });
    return loads;
  };
  const std::map<TensorId, Index> own = large_loads(stage);
  for (const Stage& sibling : kernel.stages) {
    for (const auto& [tensor, position] : own.empty() ? own : large_loads(sibling)) {
      const int64_t stride = sibling.axis_on(grid) < 0 ? 0 : position.factor_of(sibling.axis_on(grid));
      for (int axis = 0; axis < stage.parallel && stride != 0 && own.contains(tensor); ++axis) {
        if (own.at(tensor).factor_of(axis) == stride && stage.axes[axis].extent == kernel.grid[grid].extent)
          return Tie{axis, {}};
      }
    }
  }
  return std::nullopt;
}

void drop_grid_axis(Kernel& kernel, int grid) {
  kernel.grid.erase(kernel.grid.begin() + grid);
  for (Stage& stage : kernel.stages) {
    for (Axis& axis : stage.axes) {
      if (axis.grid == grid) std::tie(axis.grid, axis.halo) = std::pair(-1, std::nullopt);
      if (axis.grid > grid) --axis.grid;
    }
  }
}

/// Whether each tile of a product runs the whole length of an axis along which it shares an operand, and so reads all
/// of the other.
bool has_untiled_reuse(const Stage& stage) {
  AxisSet untiled = 0;
  for (int axis = 0; axis < stage.parallel; ++axis) untiled |= stage.axes[axis].grid < 0 ? AxisSet{1} << axis : 0;
  return std::ranges::any_of(dependences(stage), [&](AxisSet varies) {
    return (varies & stage.serial_axes()) != 0 && (untiled & ~varies) != 0;
  });
}

class Fuser {
 public:
  Fuser(Tensors& tensors, const Target& target)
      : tensors_(tensors),
        rules_(target.is_simt() ? gpu_fusion_rules(target) : cpu_fusion_rules(target)),
        cache_bytes_(target.cache_bytes),
        readers_(tensors.size()) {}

  /// Steps come last first.
  void add(Step step) {
    auto* kernel = std::get_if<Kernel>(&step);
    std::vector<TensorId> read;
    std::optional<int> place;
    if (kernel != nullptr) {
      for_each_access(kernel->stages[0], [&](TensorId tensor, const Indices&, bool is_store) {
        if (!is_store) read.push_back(tensor);
      });
      place = join(*kernel);
    } else {
      for (const Call::Operand& operand : std::get<Call>(step).operands) read.push_back(operand.tensor);
    }
    if (!place) {
      place = static_cast<int>(reversed_.size());
      reversed_.push_back(std::move(step));
    }
    for (const TensorId tensor : read) {
      readers_[tensor].first = std::max(readers_[tensor].first, *place);
      readers_[tensor].last = std::min(readers_[tensor].last, *place);
    }
  }

  std::vector<Step> finish() {
    std::ranges::reverse(reversed_);
    return std::move(reversed_);
  }

 private:
  /// The first and the last step to read a tensor, as positions in `reversed_`.
  struct Readers {
    int first = -1;
    int last = INT32_MAX;
  };

  bool is_patch(const Stage& stage) const { return tensors_[stage.stores[0].tensor].is_patched; }

  /// Keeps the first reason, which is about its reader, and gives false.
  bool refuse(const Kernel& alone, std::string_view why) const {
    std::string_view& known = tensors_[alone.stages[0].stores[0].tensor].why_apart;
    if (known.empty()) known = why;
    return false;
  }

  /// The kernel at a position, if it could take one more stage.
  Kernel* with_room(int position, const Stage& stage) {
    auto* kernel = std::get_if<Kernel>(&reversed_[position]);
    if (kernel == nullptr || is_whole_group(*kernel) || kernel->stages.size() >= kMostStages) return nullptr;
    // A patch may come to be done in place, which more loads could prevent. A scatter's loop gains too much to care.
    const Stage& last = kernel->stages.back();
    const bool feeds_loop = stage.kind == Stage::Kind::Map && last.parallel < last.rank() && rules_->feeds_scatters();
    if (is_patch(last) && !feeds_loop) return nullptr;
    size_t values = stage.values.size();
    for (const Stage& member : kernel->stages) values += member.values.size();
    return values <= kMostValues ? kernel : nullptr;
  }

  std::optional<int> join(const Kernel& alone) {
    const Stage& stage = alone.stages[0];
    if (is_whole_group(alone)) refuse(alone, "it is a product that takes all of a group's threads and scratch memory");
    if (is_patch(stage) || is_whole_group(alone)) return std::nullopt;
    const Readers readers = readers_[stage.stores[0].tensor];
    if (readers.first >= 0 && join_reader(readers, alone)) return readers.first;
    const int newest = static_cast<int>(reversed_.size()) - 1;
    for (int position = newest; position > std::max(readers.first, newest - kRecentKernels); --position) {
      if (join_sibling(position, alone)) return position;
    }
    return std::nullopt;
  }

  static Kernel with_stage(Kernel kernel, Stage stage) {
    for (Axis& axis : stage.axes) axis.grid = -1;
    kernel.stages.insert(kernel.stages.begin(), std::move(stage));
    return kernel;
  }

  bool join_reader(Readers readers, const Kernel& alone) {
    Kernel* kernel = with_room(readers.first, alone.stages[0]);
    if (kernel == nullptr) return refuse(alone, "the launch that reads it can take no further stage");
    Tensor& tensor = tensors_[alone.stages[0].stores[0].tensor];
    tensor.is_local = readers.first == readers.last && tensor.buffer < 0;
    const auto with_producer = [&](bool repeats) {
      Kernel fused = with_stage(*kernel, alone.stages[0]);
      for (int grid = static_cast<int>(fused.grid.size()); grid-- > 0;) {
        const std::optional<Tie> tie = tie_to_readers(*kernel, grid, alone.stages[0]);
        if ((!tie || !follow(fused, grid, *tie, tensor.is_local)) && !repeats) drop_grid_axis(fused, grid);
      }
      return fused;
    };
    bool is_fused = adopt(*kernel, alone, with_producer(false));
    if (!is_fused && tensor.is_local) {
      Kernel fused = with_producer(true);
      is_fused = rules_->is_cheap_to_repeat(fused) && adopt(*kernel, alone, std::move(fused));
    }
    tensor.is_local &= is_fused;
    return is_fused;
  }

  bool join_sibling(int position, const Kernel& alone) {
    Kernel* kernel = with_room(position, alone.stages[0]);
    if (kernel == nullptr || kernel->grid.empty()) return false;
    std::vector<Tie> ties;
    for (int grid = 0; grid < std::ssize(kernel->grid); ++grid) {
      const std::optional<Tie> tie = tie_to_siblings(*kernel, grid, alone.stages[0], tensors_);
      if (!tie) return false;
      ties.push_back(*tie);
    }
    Kernel fused = with_stage(*kernel, alone.stages[0]);
    for (int grid = 0; grid < std::ssize(ties); ++grid) {
      if (!follow(fused, grid, ties[grid], false)) return false;
    }
    return adopt(*kernel, alone, std::move(fused));
  }

  /// Ties the first stage to a grid axis, if it can be. Tiles that overlap may only write to scratch memory.
  bool follow(Kernel& kernel, int grid, const Tie& tie, bool is_local) const {
    Stage& stage = kernel.stages[0];
    Axis& axis = stage.axes[tie.axis];
    if (axis.grid >= 0) return false;
    if (tie.halo != Range{} || axis.extent != kernel.grid[grid].extent) {
      if (!is_local || tie.halo.high - tie.halo.low > kWidestHalo) return false;
      if (!rules_->prepare_for_halo(axis, tie.halo, kernel.grid[grid])) return false;
      if (stage.step(tie.axis) > 1) return false;
      if (tie.halo.high > tie.halo.low && stage.points(stage.serial_axes()) > kLongestRepeatedLoop) return false;
      axis.halo = tie.halo;
    }
    axis.grid = grid;
    return true;
  }

  /// Whether the tiles of `fused` would each read a large operand again, at a greater cost than fusing saves.
  bool rereads_too_much(const Kernel& kernel, const Kernel& fused) const {
    constexpr double kShareOfCache = 0.6;
    // Larger tiles spread a reread over more work, which repays if it saves storing as much.
    constexpr double kGrowth = 32;
    const Stage& stage = fused.stages[0];
    const Tensor& tensor = tensors_[stage.stores[0].tensor];
    const int64_t saved =
        tensor.is_local ? element_count(tile_shape(fused, stage, stage.stores[0], tensor)) * bytes_of(tensor.type.dtype)
                        : 0;
    const double affordable = std::max(kShareOfCache * static_cast<double>(cache_bytes_),
                                       reread_bytes(kernel) + kGrowth * static_cast<double>(saved));
    return std::ranges::any_of(fused.stages, has_untiled_reuse) && reread_bytes(fused) > affordable;
  }

  /// Replaces `kernel` with `fused` if that keeps the machine busy and its data in cache.
  bool adopt(Kernel& kernel, const Kernel& alone, Kernel fused) const {
    rules_->set_trial_tiles(fused);
    const bool keeps_axes = fused.grid.size() == kernel.grid.size() && fused.grid.size() == alone.grid.size();
    if (fused.grid.empty() && !keeps_axes && rules_->needs_grid())
      return refuse(alone, "it cannot be cut into the tiles of the kernel that reads it");

    const double enough = std::min({rules_->wanted_items(fused), work_of(fused) / kWorkOfAnItem,
                                    static_cast<double>(std::max(kernel.items(), alone.items()))});
    if (static_cast<double>(fused.items()) < enough)
      return refuse(alone, "one kernel for it and its reader would have too few tiles to share out");
    if (rules_->is_serialised(fused))
      return refuse(alone, "its reader's tiles would take its long sums one after another");
    if (local_bytes(fused, tensors_) > rules_->most_local_bytes(fused))
      return refuse(alone, "its reader's tiles need more of it than scratch memory holds");
    if (rereads_too_much(kernel, fused))
      return refuse(alone, "within its reader's kernel, each tile would reread a large operand");
    kernel = std::move(fused);
    return true;
  }

  Tensors& tensors_;
  std::unique_ptr<FusionRules> rules_;
  int64_t cache_bytes_;
  std::vector<Readers> readers_;
  std::vector<Step> reversed_;
};

}  // namespace

void give_grid(Kernel& kernel) {
  Stage& stage = kernel.stages[0];
  for (int axis = 0; axis < stage.parallel; ++axis) {
    stage.axes[axis].grid = axis;
    kernel.grid.push_back({stage.axes[axis].extent, stage.step(axis)});
  }
}

std::vector<Step> fuse_stages(std::vector<Step> steps, Tensors& tensors, const Target& target) {
  Fuser fuser(tensors, target);
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) fuser.add(std::move(*step));
  return fuser.finish();
}

}  // namespace tjit::tile
