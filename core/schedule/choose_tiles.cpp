#include "core/schedule/choose_tiles.hpp"

#include <algorithm>
#include <numeric>

#include "core/schedule/access_pattern.hpp"
#include "core/schedule/footprint.hpp"
#include "core/schedule/gpu/size_groups.hpp"
#include "core/support/find_position.hpp"
#include "core/support/math.hpp"

namespace tjit::tile {
namespace {

constexpr int64_t kManyItems = 128;
constexpr int64_t kFirstLevelCache = 32 << 10;
/// Operations in one item: enough to hide what starting it costs, and the least that is worth a thread.
constexpr double kAmpleWork = 1 << 15;
constexpr double kLeastWork = 1 << 12;

const Stage& heaviest_stage(const Kernel& kernel) { return *std::ranges::max_element(kernel.stages, {}, &Stage::work); }

/// Puts last the grid axes that are marked, and keeps the order otherwise.
void put_last(Kernel& kernel, const std::vector<bool>& is_marked) {
  std::vector<int> order(kernel.grid.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_partition(order.begin(), order.end(), [&](int axis) { return !is_marked[axis]; });
  const std::vector<GridAxis> old = kernel.grid;
  for (size_t position = 0; position < order.size(); ++position) kernel.grid[position] = old[order[position]];
  for (Stage& stage : kernel.stages) {
    for (Axis& axis : stage.axes) {
      if (axis.grid >= 0) axis.grid = find_position(order, axis.grid);
    }
  }
}

/// The grid axes along which a reduction reads the same panel again.
std::vector<bool> sharing_panels(const Kernel& kernel, const Tensors& tensors) {
  std::vector<bool> shares_panel(kernel.grid.size());
  const Stage& heaviest = heaviest_stage(kernel);
  if (heaviest.kind != Stage::Kind::Reduce || heaviest.rarely_loops()) return shares_panel;
  const std::vector<AccessPattern> accesses = access_patterns(heaviest, tensors, heaviest.lanes);
  const auto size = [&](const AccessPattern& access) { return heaviest.points(access.varies); };
  for (const AccessPattern& access : accesses) {
    // With lanes along the sums, the rows of the largest operand play that part.
    const bool is_panel = heaviest.is_serial(heaviest.lane_axis)
                              ? &access == &*std::ranges::max_element(accesses, {}, size)
                              : panel_reuse(heaviest, access) > 1;
    for (int axis = 0; axis < heaviest.parallel && is_panel; ++axis) {
      if (heaviest.axes[axis].grid >= 0 && !holds(access.varies, axis)) shares_panel[heaviest.axes[axis].grid] = true;
    }
  }
  return shares_panel;
}

/// Whether a product's panels are all weights, and smaller than its rows and results.
bool has_small_weights(const Kernel& kernel, const Tensors& tensors, const Target& target) {
  const Stage& product = heaviest_stage(kernel);
  double weights = 0;
  double others = 0;
  for (const AccessPattern& access : access_patterns(product, tensors, product.lanes)) {
    const bool is_panel = panel_reuse(product, access) > 1;
    if (is_panel && !access.is_fixed) return false;
    const TensorId id = access.is_store() ? product.stores[0].tensor : product.values[access.value].tensor;
    (is_panel ? weights : others) += static_cast<double>(tensors[id].type.bytes());
  }
  constexpr double kMostCaches = 3;
  return weights > 0 && weights <= others && weights <= kMostCaches * static_cast<double>(target.cache_bytes);
}

class TileSizer {
 public:
  TileSizer(Kernel& kernel, const Tensors& tensors, const Target& target)
      : kernel_(kernel),
        tensors_(tensors),
        target_(target),
        work_(work_of(kernel)),
        fewest_items_(target.is_simt() ? 0 : items_to_share(kernel)) {
    set_least_tiles(kernel);
  }

  void size_for_simd() {
    outgrow_halos();
    const Stage& heaviest = heaviest_stage(kernel_);
    const int lane_grid = heaviest.lane_axis < 0 ? -1 : heaviest.axes[heaviest.lane_axis].grid;
    if (lane_grid >= 0 && lane_grid < last_grid() && reread_bytes(kernel_) > 0) size_product(heaviest, lane_grid);
    repay_overhead();
    if (!kernel_.grid.empty()) share_rereads(lane_grid < 0);
  }

  /// So that a panel is used a few times before the next is fetched.
  void lengthen_rows() {
    constexpr int64_t kRowsForEachPanel = 24;
    if (kernel_.grid.empty()) return;
    grow(last_grid(), target_.cache_bytes / 4,
         [&] { return kernel_.grid.back().tile < kRowsForEachPanel && kernel_.items() >= kManyItems; });
  }

 private:
  int last_grid() const { return static_cast<int>(kernel_.grid.size()) - 1; }
  /// Whether what a tile rereads takes more than a share of the cache.
  bool fills(double share) const { return reread_bytes(kernel_) > share * static_cast<double>(target_.cache_bytes); }

  void outgrow_halos() {
    constexpr int64_t kTilePerHalo = 8;
    for (int grid = 0; grid <= last_grid(); ++grid)
      grow(grid, target_.cache_bytes / 2, [&] { return kernel_.grid[grid].tile < kTilePerHalo * widest_halo(grid); });
  }

  void repay_overhead() {
    for (int grid = last_grid(); grid >= 0; --grid) {
      grow(grid, kFirstLevelCache, [&] {
        const double each = work_ / static_cast<double>(kernel_.items());
        return each < (kernel_.items() > kManyItems ? kAmpleWork : kLeastWork);
      });
    }
  }

  /// Rows that each read one large operand, as attention's read the keys, share that among more of them.
  void share_rereads(bool has_whole_rows) {
    constexpr double kCrowded = 0.6;
    constexpr int64_t kRowsPerReread = 48;
    const bool rereads_from_afar = has_whole_rows && fills(kCrowded);
    grow(last_grid(), rereads_from_afar ? 4 * target_.cache_bytes : target_.cache_bytes / 4, [&] {
      return kernel_.items() > kManyItems && kernel_.grid.back().tile < kRowsPerReread &&
             reread_bytes(kernel_) > kFirstLevelCache;
    });
  }

  /// The wider a product's tile, the fewer times its broadcast operand is streamed past or packed. But once the panels
  /// outgrow the cache, the tile must be tall enough to repay fetching each.
  void size_product(const Stage& product, int columns) {
    constexpr int64_t kTall = 96;
    constexpr int64_t kWide = 256;
    // Shares of the cache: for panels that leave room for the rest, for those that do not stay, and for a huge operand.
    constexpr double kComfortable = 1.0 / 6;
    constexpr double kOverflowing = 0.8;
    constexpr double kHuge = 16;
    const int64_t cache = target_.cache_bytes;
    const int rows = last_grid();
    // With all of small weights in one tile, a thread has the same rows as in the kernels around, still in its cache.
    constexpr int64_t kFewestRowTiles = 24;
    const auto column_tiles = [&] { return kernel_.grid[columns].tiles(); };
    const std::vector<AccessPattern> accesses = access_patterns(product, tensors_, product.lanes);
    const bool has_weights = std::ranges::any_of(
        accesses, [&](const AccessPattern& access) { return access.is_fixed && panel_reuse(product, access) > 1; });
    const bool fits_whole = has_weights && !fills(kComfortable / static_cast<double>(column_tiles())) &&
                            kernel_.items() >= kFewestRowTiles * column_tiles();
    grow(columns, cache / 4, [&] { return fits_whole || (kernel_.items() >= 4 * kManyItems && !fills(kComfortable)); });
    const bool streams_slowly = std::ranges::any_of(accesses, [&](const AccessPattern& access) {
      const bool is_huge = product.points(access.varies) * bytes_of(access.dtype) >= kHuge * static_cast<double>(cache);
      return !holds(access.varies, product.lane_axis) && (is_huge || is_awkward_broadcast(product, access));
    });
    if (!streams_slowly && !fills(kOverflowing)) return;
    const auto grow_to = [&](int grid, int64_t size) {
      grow(grid, 4 * cache, [&] { return kernel_.grid[grid].tile < size && kernel_.items() >= kManyItems; });
    };
    grow_to(rows, kTall);
    if (streams_slowly) grow_to(columns, kWide);
    grow_to(rows, 2 * kTall);
  }

  /// Doubles a tile while that is wanted, and the local tensors stay within `room`.
  void grow(int grid, int64_t room, const std::function<bool()>& is_wanted) {
    grow_tile(kernel_, grid, is_wanted, [&] {
      return local_bytes(kernel_, tensors_) <= room && static_cast<double>(kernel_.items()) >= fewest_items_;
    });
  }

  int64_t widest_halo(int grid) const {
    int64_t widest = 0;
    for (const Stage& stage : kernel_.stages) {
      const Range halo = stage.axes[stage.axis_on(grid)].halo.value_or(Range{});
      widest = std::max(widest, halo.high - halo.low);
    }
    return widest;
  }

  Kernel& kernel_;
  const Tensors& tensors_;
  const Target& target_;
  double work_;
  double fewest_items_;
};

void tile_for_simd(Kernel& kernel, const Tensors& tensors, const ScheduleOptions& options) {
  put_last(kernel, sharing_panels(kernel, tensors));
  TileSizer sizer(kernel, tensors, options.target);
  sizer.size_for_simd();
  if (!options.prepares_weights || !has_small_weights(kernel, tensors, options.target)) return;
  // With rows outermost a thread has the same ones as in the kernels around, and not from another core's cache.
  sizer.lengthen_rows();
  std::vector<bool> picks_panel = sharing_panels(kernel, tensors);
  picks_panel.flip();
  put_last(kernel, picks_panel);
}

/// Settles which part of a local tensor one tile holds.
void frame_local(const Kernel& kernel, const Stage& stage, const Store& store, Tensor& tensor, const Target& target) {
  tensor.local_shape = tile_shape(kernel, stage, store, tensor);
  tensor.local_origin = Indices(store.indices.size());
  for (size_t dimension = 0; dimension < store.indices.size(); ++dimension) {
    const int variable = store.indices[dimension].as_variable();
    if (variable < 0 || stage.axes[variable].grid < 0) continue;
    const Axis& axis = stage.axes[variable];
    tensor.local_origin[dimension] =
        kernel.tile_number(axis.grid) * kernel.grid[axis.grid].tile + axis.halo.value_or(Range{}).low;
  }
  if (store.indices.empty() || store.indices.back().as_variable() < 0) return;
  int64_t& length = tensor.local_shape.back();
  length = target.is_simt() ? banked_row(tensor) : padded_row(length);
}

}  // namespace

void choose_tiles(Kernel& kernel, Tensors& tensors, const ScheduleOptions& options) {
  const Target& target = options.target;
  if (target.is_simt()) {
    size_groups(kernel, tensors, target);
  } else {
    tile_for_simd(kernel, tensors, options);
  }
  for (const Stage& stage : kernel.stages) {
    for (const Store& store : stage.stores) {
      if (tensors[store.tensor].is_local) frame_local(kernel, stage, store, tensors[store.tensor], target);
    }
  }
}

}  // namespace tjit::tile
