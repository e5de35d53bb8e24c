#include "core/kernel/gpu/attention.hpp"

#include <deque>

#include "core/kernel/gpu/quad_sums.hpp"
#include "core/kernel/gpu/running_softmax.hpp"
#include "core/kernel/gpu/warp_product.hpp"

namespace tjit::loop {
namespace {

using tile::kBatch;
using tile::kColumns;
using tile::kDepth;
using tile::kKeys;
using tile::kQuadTerms;
using tile::kRows;

Patch result_patch(StageContext& context) {
  place_in_product(context);
  context.along[kKeys] = context.along[kColumns];
  Patch patch{std::vector<Patch::Span>(context.stage.rank()), {}};
  patch.spans[kBatch] = {context.origin(kBatch)};
  for (const int axis : {kRows, kColumns}) patch.spans[axis] = context.span(axis, context.origin(axis));
  return patch;
}

class Attention {
 public:
  explicit Attention(StageContext& context)
      : context_(context),
        stage_(context.stage),
        b_(context.builder),
        patch_(result_patch(context)),
        softmax_(context, patch_),
        sums_(context, patch_),
        panels_(make_panels(context)) {}

  void run() {
    fetch(kRows, kDepth, 0);
    fetch(kKeys, kDepth, 0);
    if (panel(kColumns, kKeys)->plan().is_swizzled) {
      overlap_products(max(softmax_.blocks_needed(), 1));
    } else {
      alternate_products(softmax_.blocks_needed());
    }
    softmax_.finish(sums_);
  }

 private:
  const Panel* panel(int outer, int inner) const {
    for (const Panel& panel : panels_) {
      if (panel.plan().outer == outer && panel.plan().inner == inner) return &panel;
    }
    return nullptr;
  }

  /// Past the last block of keys, it fetches that one again.
  void fetch(int outer, int inner, const Index& block) const {
    const Panel* const target = panel(outer, inner);
    if (target == nullptr) return;
    const int64_t last = (stage_.axes[kKeys].extent - 1) / stage_.step(kKeys);
    Indices origin{context_.origin(kBatch), context_.origin(kRows), context_.origin(kColumns),
                   min(block, last) * stage_.step(kKeys)};
    origin.resize(stage_.rank());
    target->fetch(block % target->plan().buffers, origin);
    end_batch(context_);
  }

  Accumulators fresh_dots(const Index& block) const {
    return {context_, softmax_.scores_patch(block), tile::AxisSet{1} << kKeys};
  }

  /// The weights, rounded to halves, as a left operand: for each two rows, a Fragments for each 16 keys.
  std::vector<std::vector<Fragments>> as_fragments(const RunningSoftmax::Block& block) const {
    std::vector<std::vector<Fragments>> result;
    for (size_t row = 0; row < block.weights.size(); row += 2) {
      result.emplace_back();
      for (size_t key = 0; key < block.weights[row].size(); key += 4) {
        Fragments& words = result.back().emplace_back();
        for (size_t word = 0; word < words.size(); ++word) {
          const Reg* const pair = &block.weights[row + word % 2][key + word / 2 * 2];
          words[word] = Arithmetic(b_, context_.target).to_halves(pair[0], pair[1], panel(kColumns, kKeys)->dtype());
        }
      }
    }
    return result;
  }

  /// Makes the weights the left operand of the product with the values.
  ProductStep hand_over(const RunningSoftmax::Block& block) const {
    const Panel* const weights = panel(kRows, kKeys);
    if (weights == nullptr) return {{panel(kColumns, kKeys)}, 0, 0, stage_.step(kKeys), as_fragments(block)};
    const Patch::Span rows = context_.span(kRows, 0);
    const Patch::Span keys = context_.span(kKeys, 0);
    for (int row = 0; row < rows.count; ++row) {
      for (int key = 0; key < keys.count; key += static_cast<int>(keys.run)) {
        const auto run = block.weights[row].begin() + key;
        weights->array().store_run(weights->position(0, rows.start + rows.offset(row), keys.start + keys.offset(key)),
                                   {run, run + keys.run});
      }
    }
    return {{weights, panel(kColumns, kKeys)}, 0, 0, stage_.step(kKeys)};
  }

  /// Keys arrive during the product with the values, and values during the product with the keys.
  void alternate_products(const Index& blocks) const {
    context_.indexer.loop(
        0, blocks,
        [&](const Index& block) {
          await_batches(context_, 0);
          const Accumulators dots = fresh_dots(block);
          const auto fetch_values = [&] { fetch(kColumns, kKeys, block); };
          if (stage_.rank() > kDepth) {
            multiply(context_, softmax_.scores_patch(block),
                     {{panel(kRows, kDepth), panel(kKeys, kDepth)}, 0, 0, stage_.step(kDepth)}, dots, fetch_values);
          } else {
            fetch_values();
          }
          const RunningSoftmax::Block weighed = softmax_.weigh(block, dots);
          const ProductStep step = hand_over(weighed);
          await_batches(context_, 0);

          softmax_.shrink(sums_, weighed);
          const Accumulators partial = stage_.uses_matrix_unit() ? sums_ : sums_.partial();
          multiply(context_, patch_, step, partial, [&] {
            b_.when(context_.indexer.condition(Region::where(blocks - block - 2)),
                    [&] { fetch(kKeys, kDepth, block + 1); });
          });
          sums_.absorb(partial);
        },
        1);
    if (blocks.range().low < 1) await_batches(context_, 0);
  }

  /// Starts to add the product of `left` and a block of keys or values to `sums`.
  QuadSums start_product(const std::vector<Fragments>& left, const Panel& right, const Index& block,
                         const Accumulators& sums) const {
    const tile::Panel& plan = right.plan();
    QuadSums started(b_, sums, sums.values()[0], plan.outer, plan.inner == kDepth);
    started.prepare(left);
    for (int64_t step = 0; step < std::ssize(left); ++step) {
      const Index start = right.position(block % plan.buffers, 0, step * kQuadTerms);
      started.start_adding(left[step], {right.array(), right.dtype(), start, right.lines(), plan.is_inner_last});
    }
    started.end_batch();
    return started;
  }

  /// The first block's weights, in variables.
  std::vector<Fragments> first_weights(const std::vector<Fragments>& queries) const {
    const Accumulators dots = fresh_dots(0);
    start_product(queries, *panel(kKeys, kDepth), 0, dots).await(0);
    std::vector<Fragments> weights = as_fragments(softmax_.weigh(0, dots))[0];
    for (Fragments& words : weights) {
      for (Reg& word : words) word = b_.variable(word);
    }
    return weights;
  }

  /// The quads multiply a block's queries and keys, and the last block's weights and values, while this block's values
  /// and
  /// the next one's keys arrive.
  void overlap_products(const Index& blocks) const {
    const Panel& values = *panel(kColumns, kKeys);
    const auto fetch_ahead = [&](const Index& block) {
      fetch(kKeys, kDepth, block + 1);
      fetch(kColumns, kKeys, block);
    };
    await_batches(context_, 0);
    fetch_ahead(0);
    std::vector<Fragments> queries;
    for (int64_t first = 0; first < stage_.step(kDepth); first += kQuadTerms)
      queries.push_back(load_fragments(context_, *panel(kRows, kDepth), 0, first, 0));
    const std::vector<Fragments> weights = first_weights(queries);

    const auto take_block = [&](const Index& block) {
      await_batches(context_, 0);
      const Accumulators dots = fresh_dots(block);
      const QuadSums scoring = start_product(queries, *panel(kKeys, kDepth), block, dots);
      fetch_ahead(block);
      const QuadSums blending = start_product(weights, values, block - 1, sums_);
      scoring.await(1);
      const RunningSoftmax::Block weighed = softmax_.weigh(block, dots);
      blending.await(0);
      softmax_.shrink(sums_, weighed);
      const std::vector<Fragments> next = as_fragments(weighed)[0];
      for (size_t step = 0; step < next.size(); ++step) {
        for (size_t word = 0; word < next[step].size(); ++word) b_.assign(weights[step][word], next[step][word]);
      }
    };
    context_.indexer.loop(1, blocks, take_block, 1);
    await_batches(context_, 0);
    start_product(weights, values, blocks - 1, sums_).await(0);
  }

  const StageContext& context_;
  const tile::Stage& stage_;
  Builder& b_;
  Patch patch_;
  RunningSoftmax softmax_;
  Accumulators sums_;
  std::deque<Panel> panels_;
};

}  // namespace

void run_attention(StageContext context) {
  // Under a causal mask the last rows take longest, so they go first.
  const int rows = context.stage.axes[kRows].grid;
  context.tiles[rows] = context.kernel.grid[rows].tiles() - 1 - context.tiles[rows];
  Attention(context).run();
}

}  // namespace tjit::loop
