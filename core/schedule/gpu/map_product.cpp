#include <algorithm>
#include <limits>
#include <numeric>

#include "core/schedule/gpu/product_cost.hpp"
#include "core/schedule/gpu/product_form.hpp"
#include "core/schedule/gpu/products.hpp"
#include "core/support/math.hpp"

namespace tjit::tile {
namespace {

using Kind = Value::Kind;

/// Below these, registers and the cache give as much reuse as panels would.
constexpr double kLeastSide = 8;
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

struct Tiling {
  int rows;  ///< Of each thread.
  int columns;
  int row_warps;
  int column_warps;
  int slices;  ///< The ways in which warps share out each step of the sum,
  int terms;   ///< and what each gets.
};

class ProductMapper {
 public:
  ProductMapper(Stage stage, const Tensors& tensors, const ScheduleOptions& options)
      : stage_(std::move(stage)), target_(options.target) {
    const std::vector<AxisSet> varies = dependences(stage_);
    for (const ValueId id : loads_in_loop(stage_, varies)) {
      if (holds(varies[id], kRows) != holds(varies[id], kColumns))
        stage_.panels.push_back(panel_for(stage_, tensors, id, holds(varies[id], kRows) ? kRows : kColumns, kInner));
    }

    for (const ValueId id : term_values(stage_)) {
      const Value& value = stage_.values[id];
      const bool is_for_each_pair = holds(varies[id], kRows) && holds(varies[id], kColumns);
      if (value.is(Kind::Map) && is_for_each_pair) cost_.instructions += info(value.op).cost;
      if (value.is(Kind::Accumulate)) note_sum(value);
    }
    if (!is_dot_) return;
    const DType dtype = stage_.values[stage_.panels[0].value].dtype;
    if (std::ranges::any_of(stage_.panels,
                            [&](const Panel& panel) { return stage_.values[panel.value].dtype != dtype; }))
      return;
    if (suits_matrix_unit(dtype, options)) {
      multipliers_ = {Multiplier::Warps};
    } else if (dtype == DType::F32 && sum_dtype_ == dtype && target_.has_quads) {
      multipliers_.push_back(Multiplier::Quads);
    }
  }

  /// `period` is the number of terms after which an operand's pattern of positions repeats.
  std::optional<Stage> quickest(int64_t period) {
    std::optional<Stage> best;
    double least = std::numeric_limits<double>::infinity();
    if (stage_.panels.size() > kMostPanels) return best;
    const std::vector<Panel> panels = stage_.panels;
    for (const Multiplier multiplier : multipliers_) {
      stage_.multiplier = multiplier;
      stage_.panels = panels;
      for (const Tiling& tiling : multiplier == Multiplier::Quads ? quad_tilings() : warp_tilings(period)) {
        stage_.panels = panels;
        adopt(tiling);
        if (const double time = product_cycles(stage_, cost_, target_); time < least)
          std::tie(least, best) = std::pair(time, stage_);
      }
    }
    return best;
  }

 private:
  void adopt(const Tiling& tiling) {
    spread_warps(stage_, kRows, tiling.row_warps, tiling.rows);
    spread_warps(stage_, kColumns, tiling.column_warps, tiling.columns);
    stage_.axes[kInner] = {.extent = stage_.axes[kInner].extent, .unroll = tiling.terms, .threads = tiling.slices};
    for (Panel& panel : stage_.panels)
      panel.width = panel.is_inner_last ? std::gcd(panel.width, tiling.terms) : panel.width;
    constexpr int64_t kRoomForBuffers = 64 << 10;
    const int64_t buffers = std::min(std::clamp<int64_t>(kRoomForBuffers / panel_bytes(stage_), 2, 4),
                                     ceil_div(stage_.axes[kInner].extent, stage_.step(kInner)));
    for (Panel& panel : stage_.panels) panel.buffers = static_cast<int>(buffers);
  }

  void note_sum(const Value& sum) {
    const Value& term = stage_.values[sum.operands[0]];
    const auto panel_of = [&](int slot) {
      return std::ranges::find(stage_.panels, before_widening(stage_, term.operands[slot]), &Panel::value);
    };
    const bool is_dot = sum.reduction == Reduction::Sum && term.is(ScalarOp::Mul) &&
                        panel_of(0) != stage_.panels.end() && panel_of(1) != stage_.panels.end() &&
                        panel_of(0)->outer != panel_of(1)->outer;

    is_dot_ &= is_dot && sum_dtype_.value_or(sum.dtype) == sum.dtype;
    sum_dtype_ = sum.dtype;

    cost_.sum_bytes += bytes_of(term.dtype) + (is_positional(sum.reduction) ? bytes_of(sum.dtype) : 0);
    cost_.instructions += is_dot ? 0 : 1;
  }

  /// Zeros past the end do a plain product no harm. Any other needs whole steps, and gets 0 if there are none.
  int terms_in_step(int64_t period, int slices) const {
    constexpr int kMost = 48;
    const int64_t extent = stage_.axes[kInner].extent;
    const int least = least_terms(stage_);
    constexpr int64_t kLongSum = 256;
    const int usual = stage_.uses_matrix_unit() ? 2 * least : is_dot_ && slices == 1 && extent >= kLongSum ? 32 : 16;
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
    if (stage_.uses_matrix_unit()) return {{8, 16}, {8, 8}, {4, 16}, {4, 8}, {4, 4}, {2, 4}};
    return {{8, 8}, {4, 8}, {8, 4}, {4, 4}, {4, 2}, {2, 2}};
  }

  std::vector<Tiling> warp_tilings(int64_t period) const {
    constexpr int kMostWarps = 8;
    std::vector<Tiling> all;
    for (const auto& [rows, columns] : register_tiles()) {
      for (int slices = 1; slices <= (is_dot_ ? kMostWarps : 1); slices *= 2) {
        const int terms = terms_in_step(period, slices);
        for (int down = 1; terms > 0 && down * slices <= kMostWarps; down *= 2) {
          for (int across = 1; down * across * slices <= kMostWarps; across *= 2)
            all.push_back({rows, columns, down, across, slices, terms});
        }
      }
    }
    return all;
  }

  /// A quad's warps lie along the rows.
  static std::vector<Tiling> quad_tilings() {
    constexpr int kMostQuads = 4;
    std::vector<Tiling> all;
    for (const int columns : {32, 24, 16, 12, 8, 4}) {
      for (int slices = 1; slices <= kMostQuads; slices *= 2) {
        for (int quads = 1; quads * slices <= kMostQuads; quads *= 2) {
          for (const int terms : {64, 32}) all.push_back({2, columns, quads * kQuadWarps, 1, slices, terms});
        }
      }
    }
    return all;
  }

  Stage stage_;
  const Target& target_;
  bool is_dot_ = true;  ///< Each sum is of products of two panels' elements, and all have one dtype.
  std::optional<DType> sum_dtype_;
  TermCost cost_;
  std::vector<Multiplier> multipliers_{Multiplier::Threads};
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
  if (std::min(stage.points(rows), stage.points(columns)) < kLeastSide) return false;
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
