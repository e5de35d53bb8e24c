#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/schedule/gpu/product_form.hpp"
#include "core/schedule/gpu/products.hpp"
#include "core/support/backwards.hpp"
#include "core/support/knob.hpp"
#include "core/support/math.hpp"

namespace tjit::tile {
namespace {

using Kind = Value::Kind;

/// Below these, registers and the cache give as much reuse as panels would.
constexpr double kLeastSide = 12;
constexpr double kLeastTerms = 24;
constexpr size_t kMostPanels = 4;
constexpr size_t kMostValues = 96;

/// What the terms are computed from, short of what only finds their positions.
std::vector<ValueId> term_values(const Stage& stage) {
  std::vector<bool> is_used(stage.values.size());
  std::vector<ValueId> found;
  for (auto id = static_cast<ValueId>(stage.values.size()); id-- > 0;) {
    if (!is_used[id] && !stage.values[id].is(Kind::Accumulate)) continue;
    for (const ValueId operand : stage.values[id].operands) is_used[operand] = true;
    found.push_back(id);
  }
  return found;
}

std::vector<ValueId> loads_in_loop(const Stage& stage, const std::vector<AxisSet>& varies) {
  std::vector<ValueId> loads = term_values(stage);
  std::erase_if(loads, [&](ValueId id) {
    return !stage.values[id].is(Kind::Load) || stage.values[id].dtype == DType::Bool ||
           (varies[id] & stage.serial_axes()) == 0;
  });
  return loads;
}

/// The axes that one operand has and the other lacks, for the pair with most reuse. The result's last axis is a column.
std::pair<AxisSet, AxisSet> rows_and_columns(const Stage& stage) {
  const std::vector<AxisSet> varies = dependences(stage);
  const std::vector<ValueId> loads = loads_in_loop(stage, varies);
  const auto reuse = [&](std::pair<AxisSet, AxisSet> sides) {
    return std::min(stage.points(sides.first), stage.points(sides.second));
  };
  std::pair<AxisSet, AxisSet> best;
  for (const ValueId left : loads) {
    for (const ValueId right : loads) {
      const std::pair sides(varies[left] & ~varies[right] & ~stage.serial_axes(),
                            varies[right] & ~varies[left] & ~stage.serial_axes());
      if (sides.first < sides.second && reuse(sides) > reuse(best)) best = sides;
    }
  }
  return best;
}

class ProductMapper {
 public:
  ProductMapper(Stage stage, const Tensors& tensors, const ScheduleOptions& options)
      : stage_(std::move(stage)), target_(options.target) {
    const std::vector<AxisSet> varies = dependences(stage_);
    for (const ValueId id : loads_in_loop(stage_, varies)) {
      if (holds(varies[id], kRows) != holds(varies[id], kColumns))
        stage_.panels.push_back(panel_for(stage_, tensors, id, holds(varies[id], kRows) ? kRows : kColumns, kInner));
    }
    stage_.uses_matrix_unit = true;
    for (const ValueId id : term_values(stage_)) {
      const Value& value = stage_.values[id];
      const bool is_for_each_pair = holds(varies[id], kRows) && holds(varies[id], kColumns);
      if (value.is(Kind::Map) && is_for_each_pair) cost_ += info(value.op).cost;
      if (value.is(Kind::Accumulate)) note_sum(value, options);
    }
  }

  /// `period` is the number of terms after which an operand's pattern of positions repeats.
  std::optional<Stage> quickest(int64_t period) {
    std::optional<Stage> best;
    double least = std::numeric_limits<double>::infinity();
    const int terms = terms_in_step(period);
    if (terms == 0 || stage_.panels.size() > kMostPanels) return best;
    const std::vector<Panel> panels = stage_.panels;
    for (const auto& [rows, columns] : register_tiles()) {
      for (const auto& [row_warps, column_warps, slices] : arrangements()) {
        stage_.panels = panels;
        spread_warps(stage_, kRows, row_warps, rows);
        spread_warps(stage_, kColumns, column_warps, columns);
        stage_.axes[kInner] = {.extent = stage_.axes[kInner].extent, .unroll = terms, .threads = slices};
        for (Panel& panel : stage_.panels)
          panel.width = panel.is_inner_last ? std::gcd(panel.width, terms) : panel.width;
        const int forced = knob("TILE", 0);
        const bool is_forced = forced == rows * 100000 + columns * 1000 + row_warps * 100 + column_warps * 10 + slices;
        if (const double time = is_forced && scratch_bytes() <= target_.max_scratch_bytes ? 0 : cycles(); time < least)
          std::tie(least, best) = std::pair(time, stage_);
      }
    }
    return best;
  }

 private:
  void note_sum(const Value& sum, const ScheduleOptions& options) {
    const Value& term = stage_.values[sum.operands[0]];
    const auto panel_of = [&](int slot) {
      return std::ranges::find(stage_.panels, before_widening(stage_, term.operands[slot]), &Panel::value);
    };
    const bool is_dot = sum.reduction == Reduction::Sum && term.is(ScalarOp::Mul) &&
                        panel_of(0) != stage_.panels.end() && panel_of(1) != stage_.panels.end() &&
                        panel_of(0)->outer != panel_of(1)->outer;
    const auto dtype_of = [&](int slot) { return stage_.values[panel_of(slot)->value].dtype; };
    is_dot_ &= is_dot && sum_dtype_.value_or(sum.dtype) == sum.dtype;
    sum_dtype_ = sum.dtype;
    stage_.uses_matrix_unit &= is_dot_ && dtype_of(0) == stage_.values[stage_.panels[0].value].dtype &&
                               suits_matrix_unit(dtype_of(0), dtype_of(1), options);
    sum_bytes_ += bytes_of(term.dtype) + (is_positional(sum.reduction) ? bytes_of(sum.dtype) : 0);
    cost_ += is_dot ? 0 : 1;
  }

  /// Zeros past the end do a plain product no harm. Any other needs whole steps, and gets 0 if there are none.
  int terms_in_step(int64_t period) const {
    constexpr int kMost = 48;
    const int64_t extent = stage_.axes[kInner].extent;
    const int least = least_terms(stage_);
    const int usual = knob("BK", stage_.uses_matrix_unit ? 2 * least : 16);
    if (is_dot_) {
      const int64_t unit = std::lcm(period, least) <= kMost ? std::lcm(period, least) : least;
      return static_cast<int>(round_up(std::min<int64_t>(usual, extent), unit));
    }
    for (const int multiple : {4, 1}) {
      for (int terms = 2 * usual; terms >= 4; terms -= multiple) {
        if (extent % terms == 0) return terms;
      }
    }
    return 0;
  }

  std::vector<std::pair<int, int>> register_tiles() const {
    if (stage_.uses_matrix_unit) return {{8, 16}, {8, 8}, {4, 16}, {4, 8}, {4, 4}, {2, 4}};
    return {{8, 8}, {4, 8}, {8, 4}, {4, 4}, {4, 2}, {2, 2}};
  }

  /// The warps along the rows, along the columns, and along the sum.
  std::vector<std::array<int, 3>> arrangements() const {
    constexpr int kMostWarps = 8;
    std::vector<std::array<int, 3>> all;
    for (int slices = 1; slices <= (is_dot_ ? kMostWarps : 1); slices *= 2) {
      for (int rows = 1; rows * slices <= kMostWarps; rows *= 2) {
        for (int columns = 1; rows * columns * slices <= kMostWarps; columns *= 2)
          all.push_back({rows, columns, slices});
      }
    }
    return all;
  }

  int64_t steps() const { return ceil_div(stage_.axes[kInner].extent, stage_.step(kInner)); }

  int64_t scratch_bytes() const {
    const int64_t joined = stage_.axes[kInner].threads > 1 ? element_count(slices_shape(stage_)) * sum_bytes_ : 0;
    return std::max(joined, panel_bytes(stage_) * std::min<int64_t>(panel_buffers(stage_), steps()));
  }

  double registers() const {
    constexpr double kForAddresses = 40;
    const double rows = stage_.axes[kRows].unroll;
    const double columns = stage_.axes[kColumns].unroll;
    const bool has_partial_sums = steps() > steps_in_run(stage_);
    double held = rows * columns * sum_bytes_ / 4 * (has_partial_sums ? 2 : 1);
    for (const Panel& panel : stage_.panels) {
      const double words = std::max(bytes_of(stage_.values[panel.value].dtype), 4) / 4.0;
      held += (panel.outer == kRows ? rows : columns) * words * (stage_.uses_matrix_unit ? 2 : 3) +
              copies(panel) / stage_.threads();
    }
    return held + kForAddresses;
  }

  double copies(const Panel& panel) const {
    return static_cast<double>(stage_.step(panel.outer) * stage_.step(kInner)) / panel.width;
  }

  /// What one step takes of a whole processor: of its arithmetic or its scratch memory, and of its path to the cache.
  std::pair<double, double> step_cycles() const {
    constexpr double kSchedulers = 4;
    constexpr double kCacheBytesInCycle = 32;
    constexpr double kMatrixCycles = 6;
    const double rows = stage_.axes[kRows].unroll;
    const double columns = stage_.axes[kColumns].unroll;
    const double terms = stage_.axes[kInner].unroll * (stage_.threads() / 32.0);
    double reads = 0;
    double fetches = 0;
    double bytes = 0;
    for (const Panel& panel : stage_.panels) {
      const double size = bytes_of(stage_.values[panel.value].dtype);
      const Axis& axis = stage_.axes[panel.outer];
      reads += terms * axis.unroll * size / (stage_.uses_matrix_unit ? 16.0 * axis.run : 8);
      fetches += copies(panel) / 32 * 4;
      bytes += copies(panel) * panel.width * size;
    }
    const double arithmetic = terms * rows * columns *
                              (stage_.uses_matrix_unit ? kMatrixCycles / 4 / least_terms(stage_) * cost_
                                                       : cost_ * std::max(sum_bytes_ / 4.0 / cost_, 1.0));
    return {std::max((arithmetic + reads + fetches) / kSchedulers, reads * 1.6), bytes / kCacheBytesInCycle};
  }

  double cycles() const {
    constexpr double kMostRegisters = 232;
    constexpr double kRegisterFile = 1 << 16;
    constexpr double kStartAndEnd = 1500;
    constexpr double kBarrier = 60;
    if (registers() > kMostRegisters || scratch_bytes() > target_.max_scratch_bytes)
      return std::numeric_limits<double>::infinity();
    double groups = 1;
    for (const int axis : {kBatch, kRows, kColumns})
      groups *= static_cast<double>(ceil_div(stage_.axes[axis].extent, stage_.step(axis)));
    const double each = std::ceil(groups / target_.processors);
    const double resident =
        std::floor(std::min({each, kRegisterFile / registers() / stage_.threads(),
                             static_cast<double>(target_.max_scratch_bytes) / static_cast<double>(scratch_bytes())}));
    // A scheduler with one warp stalls on each of its loads.
    const double warps = resident * stage_.threads() / 128;
    const double efficiency = warps < 1 ? 0.7 * warps : 1 - 0.3 / warps;
    const auto [busy, fetching] = step_cycles();
    const auto count = static_cast<double>(steps());
    const double stores = stage_.axes[kRows].unroll * stage_.axes[kColumns].unroll * 12.0;
    return each * count * std::max(busy / efficiency, fetching) +
           std::ceil(each / resident) * (kStartAndEnd + count * kBarrier + stores) / resident;
  }

  Stage stage_;
  const Target& target_;
  bool is_dot_ = true;  ///< Each sum is of products of two panels' elements, and all have one dtype.
  std::optional<DType> sum_dtype_;
  int sum_bytes_ = 0;
  double cost_ = 0;  ///< In instructions, of one term of every sum.
};

/// The terms in the innermost axes of a window.
int64_t window_period(const Stage& stage) {
  constexpr int64_t kLongest = 12;
  int64_t period = 1;
  for (int axis = stage.rank() - 1; axis > stage.parallel && period * stage.axes[axis].extent <= kLongest; --axis)
    period *= stage.axes[axis].extent;
  return period;
}

}  // namespace

bool map_product(Kernel& kernel, const Tensors& tensors, const ScheduleOptions& options) {
  const Stage& stage = kernel.stages[0];
  if (stage.kind != Stage::Kind::Reduce || stage.values.size() > kMostValues ||
      stage.points(stage.serial_axes()) < kLeastTerms)
    return false;
  const auto [rows, columns] = rows_and_columns(stage);
  if (std::min(stage.points(rows), stage.points(columns)) < knob("SIDE", kLeastSide)) return false;
  std::optional<Stage> mapped =
      ProductMapper(in_product_form(stage, rows, columns), tensors, options).quickest(window_period(stage));
  if (!mapped) return false;
  kernel = {.stages = {std::move(*mapped)}};
  const Stage& product = kernel.stages[0];
  kernel.threads = product.threads();
  // Neighbouring groups share the larger operand, and the smaller stays in the cache.
  const bool has_more_rows = product.axes[kRows].extent > product.axes[kColumns].extent;
  grid_of_steps(kernel, {kBatch, has_more_rows ? kRows : kColumns, has_more_rows ? kColumns : kRows});
  return true;
}

}  // namespace tjit::tile
