#include "core/kernel/gpu/attention.hpp"

#include <cmath>
#include <deque>
#include <numbers>

#include "core/kernel/gpu/warp_product.hpp"
#include "core/schedule/gpu/products.hpp"
#include "core/support/math.hpp"

namespace tjit::loop {
namespace {

using enum ScalarOp;
using tile::kBatch;
using tile::kColumns;
using tile::kDepth;
using tile::kRows;
using Kind = tile::Value::Kind;
constexpr int kKeys = tile::kInner;

/// One register for each of a thread's rows and keys.
using Grid = std::vector<std::vector<Reg>>;

class Attention {
 public:
  explicit Attention(StageContext& context)
      : context_(context),
        stage_(context.stage),
        b_(context.builder),
        parts_(tile::attention_parts(stage_)),
        patch_{std::vector<Patch::Span>(stage_.rank()), {}} {
    place_in_product(context);
    context.along[kKeys] = context.along[kColumns];
    patch_.spans[kBatch] = {context.origin(kBatch)};
    for (const int axis : {kRows, kColumns}) patch_.spans[axis] = context.span(axis, context.origin(axis));
    for (const tile::Panel& plan : stage_.panels) panels_.emplace_back(context, plan, 1);
    for (int row = 0; row < stage_.axes[kRows].unroll; ++row) {
      peaks_.push_back(b_.variable(real(-INFINITY)));
      totals_.push_back(b_.variable(real(0)));
    }
  }

  /// Keys arrive during the product with the values, and values during the product with the keys.
  void run() {
    const Index blocks = blocks_needed();
    const Accumulators sums(context_, patch_);
    fetch(kRows, kDepth, 0);
    fetch(kKeys, kDepth, 0);
    context_.indexer.loop(
        0, blocks,
        [&](const Index& block) {
          await_batches(context_, 0);
          fetch(kColumns, kKeys, block);
          Grid weights = scores(block);
          const std::vector<Reg> shrinkage = to_weights(weights);
          const ProductStep step = hand_over(weights);
          await_batches(context_, 0);
          b_.when(context_.indexer.condition(Region::where(blocks - block - 2)),
                  [&] { fetch(kKeys, kDepth, block + 1); });
          sums.for_each([&](tile::ValueId, const Copy& copy, Reg sum) {
            b_.assign(sum, b_.map(Mul, {b_.read(sum), shrinkage[copy[kRows]]}));
          });
          const Accumulators partial = stage_.uses_matrix_unit ? sums : sums.partial();
          multiply(context_, patch_, step, partial);
          sums.absorb(partial);
        },
        1);
    if (blocks.range().low < 1) await_batches(context_, 0);
    finish(sums);
  }

 private:
  Reg real(double value) const { return b_.constant(Scalar::from_double(DType::F32, value)); }

  std::vector<const Panel*> panels_over(int inner) const {
    std::vector<const Panel*> found;
    for (const Panel& panel : panels_) {
      if (panel.plan().inner == inner) found.push_back(&panel);
    }
    return found;
  }

  void fetch(int outer, int inner, const Index& block) const {
    Indices origin{context_.origin(kBatch), context_.origin(kRows), context_.origin(kColumns),
                   block * stage_.step(kKeys)};
    origin.resize(stage_.rank());
    for (const Panel* panel : panels_over(inner)) {
      if (panel->plan().outer != outer) continue;
      panel->fetch(0, origin);
      end_batch(context_);
    }
  }

  /// The least and the most that a bound of the mask takes in the tile, for keys from `first` to `first + count`.
  std::optional<std::pair<Index, Index>> extremes(const Index& bound, const Index& first, int64_t count) const {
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

  Index blocks_needed() const {
    Index keys = stage_.axes[kKeys].extent;
    for (const Index& bound : parts_.mask.bounds()) {
      const auto at_first_key = extremes(bound, 0, 1);
      if (at_first_key && bound.is_linear_in(kKeys) && bound.factor_of(kKeys) == -1)
        keys = min(keys, at_first_key->second + 1);
    }
    return (keys + stage_.step(kKeys) - 1) / stage_.step(kKeys);
  }

  /// Where a whole block of keys exists and is unmasked.
  Region interior(const Index& block) const {
    const int64_t count = stage_.step(kKeys);
    Region region = Region::where(stage_.axes[kKeys].extent - (block + 1) * count);
    for (const Index& bound : parts_.mask.bounds()) {
      const auto range = extremes(bound, block * count, count);
      region.require(range ? range->first : -1);
    }
    return region;
  }

  Grid scores(const Index& block) const {
    Patch patch = patch_;
    patch.spans[kKeys] = context_.span(kKeys, block * stage_.step(kKeys));
    const Accumulators dots(context_, patch, tile::AxisSet{1} << kKeys);
    if (stage_.rank() > kDepth) multiply(context_, patch, {panels_over(kDepth), 0, 0, stage_.step(kDepth)}, dots);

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

  Reg combine(ScalarOp op, Reg a, Reg b) const {
    return Arithmetic(b_, context_.target).apply(op, DType::F32, DType::F32, {a, b});
  }

  Reg across_row(ScalarOp op, Reg x) const {
    for (const int bit : warp_shape(stage_).column_bits)
      x = combine(op, x,
                  b_.effect({.opcode = Opcode::Exchange, .type = {DType::F32}, .operands = {x}, .number = 1 << bit}));
    return x;
  }

  /// Turns scores into weights, and gives the factor by which each row's earlier ones have shrunk.
  std::vector<Reg> to_weights(Grid& scores) const {
    std::vector<Reg> shrinkage;
    for (size_t row = 0; row < scores.size(); ++row) {
      const Reg old_peak = b_.read(peaks_[row]);
      Reg peak = old_peak;
      for (const Reg score : scores[row]) peak = combine(Max, peak, score);
      peak = across_row(Max, peak);
      b_.assign(peaks_[row], peak);
      // A row that is all -inf so far has no weights yet.
      const Reg base = b_.select(b_.map(Eq, {peak, real(-INFINITY)}), real(0), peak);
      const auto weigh = [&](Reg score) {
        return b_.pure({Opcode::Exp2Estimate,
                        {DType::F32},
                        {b_.map(Mul, {b_.map(Sub, {score, base}), real(parts_.scale * std::numbers::log2e)})}});
      };
      Reg total = kNone;
      for (Reg& score : scores[row]) {
        score = weigh(score);
        total = total == kNone ? score : b_.map(Add, {total, score});
      }
      shrinkage.push_back(weigh(old_peak));
      b_.assign(totals_[row], b_.map(Fma, {b_.read(totals_[row]), shrinkage.back(), total}));
    }
    return shrinkage;
  }

  /// Makes the weights the left operand of the product with the values.
  ProductStep hand_over(const Grid& weights) const {
    ProductStep step{panels_over(kKeys), 0, 0, stage_.step(kKeys)};
    const Panel& panel = *step.panels[0];
    const Patch::Span rows = context_.span(kRows, 0);
    const Patch::Span keys = context_.span(kKeys, 0);
    for (int row = 0; row < rows.count; ++row) {
      std::vector<Reg>& words = step.held.emplace_back();
      for (int key = 0; key < keys.count; ++key) {
        if (panel.plan().value == parts_.weight) {
          panel.array().store_run(panel.position(0, rows.start + rows.offset(row), keys.start + keys.offset(key)),
                                  {weights[row][key]});
        } else if (key % 2 == 0) {
          words.push_back(
              Arithmetic(b_, context_.target).to_halves(weights[row][key], weights[row][key + 1], panel.dtype()));
        }
      }
    }
    return step;
  }

  void finish(const Accumulators& sums) const {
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

  const StageContext& context_;
  const tile::Stage& stage_;
  Builder& b_;
  tile::AttentionParts parts_;

  Patch patch_;
  std::deque<Panel> panels_;
  std::vector<Reg> peaks_;
  std::vector<Reg> totals_;  ///< Of this thread's own weights.
};

}  // namespace

void run_attention(StageContext context) {
  // Under a causal mask the last rows take longest, so they go first.
  const int rows = context.stage.axes[kRows].grid;
  context.tiles[rows] = context.kernel.grid[rows].tiles() - 1 - context.tiles[rows];
  Attention(context).run();
}

}  // namespace tjit::loop
