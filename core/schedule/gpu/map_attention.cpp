#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "core/schedule/gpu/product_form.hpp"
#include "core/schedule/gpu/products.hpp"
#include "core/schedule/normalise_axes.hpp"
#include "core/schedule/stage_copy.hpp"
#include "core/support/error.hpp"
#include "core/support/math.hpp"

namespace tjit::tile {
namespace {

using Kind = Value::Kind;

/// A thread's sums for more columns than this would not fit its registers, nor deeper queries a group's scratch memory.
constexpr int64_t kMostColumns = 128;
constexpr int64_t kMostDepth = 256;

ValueId find_value(const Stage& stage, bool (*is_wanted)(const Value&)) {
  const auto found = std::ranges::find_if(stage.values, is_wanted);
  return found == stage.values.end() ? -1 : static_cast<ValueId>(found - stage.values.begin());
}

bool is_blend_value(const Value& value) { return value.is(Kind::Accumulate) && is_blend(value.reduction); }

/// The two factors of an accumulator's terms, before they are widened.
std::pair<ValueId, ValueId> factors_of(const Stage& stage, ValueId sum) {
  const std::vector<ValueId>& operands = stage.values[stage.values[sum].operands[0]].operands;
  return {before_widening(stage, operands[0]), before_widening(stage, operands[1])};
}

Stage in_attention_form(const Stage& given, const Tensors& tensors) {
  const Stage stage = normalise_axes(given, tensors);
  const std::vector<AxisSet> varies = dependences(stage);
  const auto [weight, value] = factors_of(stage, find_value(stage, is_blend_value));
  const AxisSet differs = (varies[weight] ^ varies[value]) & ~stage.serial_axes();
  Stage result = in_product_form(stage, differs & varies[weight], differs & varies[value]);
  result.values[attention_parts(result).weight].indices = {Index::variable(kRows, 2), Index::variable(kKeys, 2)};
  return result;
}

/// The Blend with its load of the scores replaced by all that `scoring` does, if that is a plain product of the rows
/// with the keys.
std::optional<Stage> with_scores_inside(const Stage& blend, const Value& load, const Stage& scoring) {
  const auto sums = std::ranges::count(scoring.values, Kind::Accumulate, &Value::kind);
  const auto depth = static_cast<int64_t>(scoring.points(scoring.serial_axes()));
  if (scoring.kind != Stage::Kind::Reduce || sums != 1 || depth > kMostDepth || !load.region.is_everywhere())
    return std::nullopt;
  Shape summed;
  for (int axis = scoring.parallel; axis < scoring.rank(); ++axis) summed.push_back(scoring.axes[axis].extent);

  Stage fused = blend;
  fused.values.clear();
  fused.stores.clear();
  fused.axes.push_back({depth});
  fused.nodes.insert(fused.nodes.end(), scoring.nodes.begin(), scoring.nodes.end());
  StageCopier(blend, fused, blend.variables(), [&](const Value& other) -> std::optional<ValueId> {
    if (other.tensor != load.tensor) return std::nullopt;
    Indices axes = other.indices;
    std::ranges::copy(unflatten(Index::variable(kDepth, depth), summed), std::back_inserter(axes));
    return StageCopier(scoring, fused, axes).copy(scoring.stores[0].value);
  }).copy_stores();

  const ValueId dot = find_value(fused, [](const Value& value) { return value.is(Kind::Accumulate); });
  fused.values[dot].kept = AxisSet{1} << kKeys;
  if (fused.values[dot].reduction != Reduction::Sum || !fused.values[fused.values[dot].operands[0]].is(ScalarOp::Mul))
    return std::nullopt;
  const std::vector<AxisSet> varies = dependences(fused);
  const auto [left, right] = factors_of(fused, dot);
  const auto sides = std::minmax({varies[left] & ~AxisSet{1}, varies[right] & ~AxisSet{1}});
  const auto along = [](int axis) { return AxisSet{1} << axis | AxisSet{1} << kDepth; };
  return sides == std::pair(along(kRows), along(kKeys)) ? std::optional(fused) : std::nullopt;
}

/// Weights may be rounded to a half only if the result is.
bool is_only_rounded(const Stage& stage, ValueId id, DType half) {
  const auto rounds = [&](const Value& user) {
    return std::ranges::count(user.operands, id) == 0 || (user.is(ScalarOp::Cast) && user.dtype == half);
  };
  return std::ranges::all_of(stage.values, rounds) && std::ranges::count(stage.stores, id, &Store::value) == 0;
}

Multiplier multiplier_for(const Stage& stage, DType dtype, const ScheduleOptions& options) {
  // Below these, most of a quad's work would be on padding.
  constexpr int64_t kLeastRows = 40;
  constexpr int64_t kLeastSide = 32;
  const bool fills_quads = options.target.has_quads && stage.axes[kRows].extent >= kLeastRows &&
                           std::min(stage.axes[kKeys].extent, stage.axes[kColumns].extent) >= kLeastSide;
  if (!suits_matrix_unit(dtype, options))
    return fills_quads && dtype == DType::F32 ? Multiplier::Quads : Multiplier::Threads;
  return fills_quads && is_half(dtype) && stage.rank() > kDepth ? Multiplier::Quads : Multiplier::Warps;
}

void add_panels(Stage& stage, const Tensors& tensors, const ScheduleOptions& options) {
  const ValueId blend = find_value(stage, is_blend_value);
  const auto [weight, value] = factors_of(stage, blend);
  const DType dtype = stage.values[value].dtype;
  stage.panels = {panel_for(stage, tensors, value, kColumns, kKeys)};
  bool is_matrix = stage.axes[kRows].extent > 1 && stage.axes[kColumns].extent > 1 &&
                   (!is_half(dtype) || is_only_rounded(stage, blend, dtype));
  if (stage.rank() > kDepth) {
    const std::vector<AxisSet> varies = dependences(stage);
    const auto [left, right] = factors_of(stage, find_value(stage, [](const Value& any) { return any.kept != 0; }));
    for (const ValueId factor : {left, right}) {
      stage.panels.push_back(panel_for(stage, tensors, factor, holds(varies[factor], kRows) ? kRows : kKeys, kDepth));
      is_matrix &= stage.values[factor].dtype == dtype;
    }
  }
  if (is_matrix) stage.multiplier = multiplier_for(stage, dtype, options);
  if (!stage.uses_matrix_unit() || !is_half(dtype)) stage.panels.insert(stage.panels.begin(), {weight, kRows, kKeys});
  for (Panel& panel : stage.panels) {
    panel.is_swizzled = stage.multiplier == Multiplier::Quads && is_half(dtype) && panel.outer != kRows;
    panel.buffers = panel.is_swizzled ? 2 : 1;
  }
}

/// Starts from the largest tile that the registers hold, and halves it until it fits and there are groups enough.
void choose_steps(Stage& stage, const Target& target) {
  const bool is_for_quads = stage.multiplier == Multiplier::Quads;
  const bool is_swizzled = stage.panels[0].is_swizzled;
  const bool has_wide_fragments =
      stage.uses_matrix_unit() && stage.values[stage.panels.back().value].dtype == DType::F32;
  const int64_t lanes = stage.uses_matrix_unit() ? 4 : 8;
  const int64_t least_columns = is_swizzled ? kSwizzledLine : 4 * lanes;
  const int64_t columns = round_up(std::min(stage.axes[kColumns].extent, kMostColumns), least_columns);
  spread_warps(stage, kColumns, 1, static_cast<int>(columns / lanes));
  if (stage.rank() > kDepth)
    stage.axes[kDepth].unroll = static_cast<int>(round_up(stage.axes[kDepth].extent, least_terms(stage)));

  int rows = is_for_quads || (has_wide_fragments && columns > 64) ? 2 : 4;
  int warps = is_for_quads ? 2 * kQuadWarps : 4;
  int keys = stage.axes[kKeys].extent > 32 || is_swizzled ? 64 : 32;
  if (is_swizzled && stage.axes[kKeys].extent > keys && stage.step(kDepth) <= kMostColumns) keys *= 2;
  const auto fits = [&] {
    spread_warps(stage, kRows, warps, rows);
    spread_warps(stage, kKeys, 1, static_cast<int>(keys / lanes));
    return panel_bytes(stage) + parts_bytes(stage) <= target.max_scratch_bytes;
  };
  const auto is_too_coarse = [&] {
    const int64_t groups = stage.axes[kBatch].extent * ceil_div(stage.axes[kRows].extent, stage.step(kRows));
    return groups < 3 * int64_t{target.processors} || stage.step(kRows) >= 2 * stage.axes[kRows].extent;
  };
  if (!fits()) keys = 32;
  while ((!fits() || is_too_coarse()) && rows > 2) rows /= 2;
  while (!fits() && warps > 1) warps /= 2;
  if (is_too_coarse()) warps = std::min(warps, kQuadWarps);
  ensure(fits(), "attention's panels do not fit");
}

}  // namespace

bool is_attention(const Stage& stage) { return find_value(stage, is_blend_value) >= 0; }

AttentionParts attention_parts(const Stage& stage) {
  AttentionParts parts{.weight = find_value(stage, [](const Value& value) { return value.is(Kind::Weight); })};
  parts.unmasked = parts.score = stage.values[parts.weight].operands[0];
  const auto constant = [&](const Value& user, int slot) {
    const Value& operand = stage.values[user.operands[slot]];
    return operand.is(Kind::Constant) ? operand.constant.as_double() : NAN;
  };
  const Value& choice = stage.values[before_widening(stage, parts.score)];
  if (choice.is(ScalarOp::Select) && stage.values[choice.operands[0]].is(Kind::Mask) &&
      constant(choice, 2) == -INFINITY)
    std::tie(parts.mask, parts.unmasked) = std::tie(stage.values[choice.operands[0]].region, choice.operands[1]);
  const Value& scaled = stage.values[parts.unmasked];
  constexpr double kLeastScale = 0x1p-20;
  if (scaled.is(ScalarOp::Mul) && scaled.dtype == DType::F32 && constant(scaled, 1) >= kLeastScale &&
      constant(scaled, 1) < 1)
    std::tie(parts.unmasked, parts.scale) = std::pair(scaled.operands[0], constant(scaled, 1));
  return parts;
}

void map_attention(std::vector<Step>& steps, const Tensors& tensors, const ScheduleOptions& options) {
  std::unordered_map<TensorId, int> reads;
  std::unordered_map<TensorId, Kernel*> writers;
  for (Step& step : steps) {
    for_each_tensor(step, [&](TensorId tensor, bool is_store) {
      if (is_store) writers[tensor] = std::get_if<Kernel>(&step);
      reads[tensor] += is_store ? 0 : 1;
    });
  }
  for (Step& step : steps) {
    auto* kernel = std::get_if<Kernel>(&step);
    if (kernel == nullptr || !is_attention(kernel->stages[0])) continue;
    Stage& stage = kernel->stages[0];
    stage = in_attention_form(stage, tensors);
    const Value& load = stage.values[before_widening(stage, attention_parts(stage).score)];
    Kernel* scoring = load.is(Kind::Load) && reads[load.tensor] == 1 ? writers[load.tensor] : nullptr;
    if (scoring != nullptr && tensors[load.tensor].buffer < 0 && !tensors[load.tensor].is_patched &&
        !tensors[load.tensor].is_pinned && scoring->grid.empty()) {
      if (std::optional<Stage> fused = with_scores_inside(stage, load, scoring->stages[0])) {
        stage = std::move(*fused);
        scoring->stages.clear();
      }
    }
    add_panels(stage, tensors, options);
    choose_steps(stage, options.target);
    kernel->threads = stage.axes[kRows].threads * stage.axes[kColumns].threads;
    // Neighbouring groups share a head, unless all heads fit the cache, and can then take turns from the longest rows
    // on.
    constexpr double kKeysInCache = 1 << 21;
    const bool is_small = stage.points(~(AxisSet{1} << kRows | AxisSet{1} << kDepth)) <= kKeysInCache;
    grid_of_steps(*kernel, {is_small ? kRows : kBatch, is_small ? kBatch : kRows, kColumns});
  }
  std::erase_if(steps, [](const Step& step) {
    return std::holds_alternative<Kernel>(step) && std::get<Kernel>(step).stages.empty();
  });
}

}  // namespace tjit::tile
