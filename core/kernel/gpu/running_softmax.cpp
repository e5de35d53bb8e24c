#include "core/kernel/gpu/running_softmax.hpp"

#include <cmath>
#include <numbers>

#include "core/kernel/gpu/warp_product.hpp"

namespace tjit::loop {
namespace {

using enum ScalarOp;
using tile::kBatch;
using tile::kKeys;
using tile::kRows;
using Grid = std::vector<std::vector<Reg>>;

}  // namespace

RunningSoftmax::RunningSoftmax(const StageContext& context, const Patch& patch)
    : context_(context),
      stage_(context.stage),
      b_(context.builder),
      patch_(patch),
      parts_(tile::attention_parts(stage_)) {
  for (int row = 0; row < stage_.axes[kRows].unroll; ++row) {
    peaks_.push_back(b_.variable(real(-INFINITY)));
    totals_.push_back(b_.variable(real(0)));
  }
}

/// The least and the most that a bound of the mask takes in the tile, for keys from `first` to `first + count`.
std::optional<std::pair<Index, Index>> RunningSoftmax::extremes(const Index& bound, const Index& first,
                                                                int64_t count) const {
  constexpr int kRow = tile::kFirstDynamic;
  constexpr int kKey = kRow + 1;
  const Indices within{context_.origin(kBatch), context_.origin(kRows) + Index::variable(kRow, stage_.step(kRows)), 0,
                       first + Index::variable(kKey, count)};
  bool is_static = true;
  bound.for_each_atom([&](const Atom& atom) { is_static &= atom.id <= kKeys; });
  const Index here = is_static ? bound.substitute(within) : Index();
  if (!is_static || !here.is_linear_in(kRow) || !here.is_linear_in(kKey)) return std::nullopt;
  const Index corner = here.substitute(kRow, 0).substitute(kKey, 0);
  const Range reach = (here - corner).range();
  return std::pair(corner + reach.low, corner + reach.high);
}

Index RunningSoftmax::blocks_needed() const {
  Index keys = stage_.axes[kKeys].extent;
  for (const Index& bound : parts_.mask.bounds()) {
    const auto at_first_key = extremes(bound, 0, 1);
    if (at_first_key && bound.is_linear_in(kKeys) && bound.factor_of(kKeys) == -1)
      keys = min(keys, at_first_key->second + 1);
  }
  return (keys + stage_.step(kKeys) - 1) / stage_.step(kKeys);
}

/// Where a whole block of keys exists and is unmasked.
Region RunningSoftmax::interior(const Index& block) const {
  const int64_t count = stage_.step(kKeys);
  Region region = Region::where(stage_.axes[kKeys].extent - (block + 1) * count);
  for (const Index& bound : parts_.mask.bounds()) {
    const auto range = extremes(bound, block * count, count);
    region.require(range ? range->first : -1);
  }
  return region;
}

Patch RunningSoftmax::scores_patch(const Index& block) const {
  Patch patch = patch_;
  patch.spans[kKeys] = context_.span(kKeys, block * stage_.step(kKeys));
  return patch;
}

Grid RunningSoftmax::masked_scores(const Index& block, const Accumulators& dots) const {
  const Patch patch = scores_patch(block);
  StageBody body(context_, patch);
  dots.for_each([&](tile::ValueId id, const Copy& copy, Reg dot) { body.set(id, copy, b_.read(dot)); });
  const std::vector<Copy> copies = body.copies(tile::AxisSet{1} << kRows | tile::AxisSet{1} << kKeys);
  Grid scores(stage_.axes[kRows].unroll, std::vector<Reg>(stage_.axes[kKeys].unroll));
  for (const Copy& copy : copies) scores[copy[kRows]][copy[kKeys]] = b_.variable(body.value(parts_.unmasked, copy));
  if (const Reg is_interior = context_.indexer.condition(interior(block)); is_interior != kNone) {
    b_.when(b_.map(Xor, {is_interior, b_.integer(DType::Bool, 1)}), [&] {
      for (const Copy& copy : copies) {
        Region shown = body.at(parts_.mask, copy);
        shown.intersect(patch.spans[kKeys].owned(copy[kKeys]));
        const Reg score = scores[copy[kRows]][copy[kKeys]];
        if (!shown.is_everywhere())
          b_.assign(score, b_.select(context_.indexer.condition(shown), b_.read(score), real(-INFINITY)));
      }
    });
  }
  for (const Copy& copy : copies) scores[copy[kRows]][copy[kKeys]] = b_.read(scores[copy[kRows]][copy[kKeys]]);
  return scores;
}

Reg RunningSoftmax::across_row(ScalarOp op, Reg x) const {
  for (const int bit : warp_shape(stage_).column_bits) {
    const Reg other =
        b_.effect({.opcode = Opcode::Exchange, .type = {DType::F32}, .operands = {x}, .number = 1 << bit});
    x = Arithmetic(b_, context_.target).fold(op, {x, other});
  }
  return x;
}

RunningSoftmax::Block RunningSoftmax::weigh(const Index& block, const Accumulators& dots) const {
  Arithmetic arithmetic(b_, context_.target);
  Block result{masked_scores(block, dots), {}};
  const bool is_rounded = is_half(stage_.values[stage_.panels[0].value].dtype);
  for (size_t row = 0; row < peaks_.size(); ++row) {
    std::vector<Reg>& scores = result.weights[row];
    const Reg old_peak = b_.read(peaks_[row]);
    const Reg peak = across_row(Max, arithmetic.fold(Max, {old_peak, arithmetic.fold(Max, scores)}));
    b_.assign(peaks_[row], peak);
    // A row that is all -inf so far has no weights yet.
    const Reg base = b_.select(b_.map(Eq, {peak, real(-INFINITY)}), real(0), peak);
    const auto weight_of = [&](Reg score) {
      const Reg exponent = b_.map(Mul, {b_.map(Sub, {score, base}), real(parts_.scale * std::numbers::log2e)});
      return b_.pure(
          {.opcode = Opcode::Exp2Estimate, .type = {DType::F32}, .operands = {exponent}, .number = is_rounded ? 1 : 0});
    };
    for (Reg& score : scores) score = weight_of(score);
    const Reg shrinkage = result.shrinkage.emplace_back(weight_of(old_peak));
    b_.assign(totals_[row], b_.map(Fma, {b_.read(totals_[row]), shrinkage, arithmetic.fold(Add, scores)}));
  }
  return result;
}

void RunningSoftmax::shrink(const Accumulators& sums, const Block& block) const {
  sums.for_each([&](tile::ValueId, const Copy& copy, Reg sum) {
    b_.assign(sum, b_.map(Mul, {b_.read(sum), block.shrinkage[copy[kRows]]}));
  });
}

void RunningSoftmax::finish(const Accumulators& sums) const {
  std::vector<Reg> totals;
  totals.reserve(totals_.size());
  for (const Reg total : totals_) totals.push_back(across_row(Add, b_.read(total)));
  StageBody body(context_, patch_);
  sums.for_each([&](tile::ValueId id, const Copy& copy, Reg sum) {
    const Reg total = totals[copy[kRows]];
    const Reg mean = b_.map(Mul, {b_.read(sum), b_.map(Div, {real(1), total})});
    const Reduction form = stage_.values[id].reduction;
    const Reg is_kept = b_.map(form == Reduction::BlendUnlessNan ? Lt : Ne, {real(0), total});
    body.set(id, copy, form == Reduction::Blend ? mean : b_.select(is_kept, mean, real(0)));
  });
  body.store();
}

}  // namespace tjit::loop
