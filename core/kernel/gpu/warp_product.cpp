#include "core/kernel/gpu/warp_product.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/kernel/gpu/split_product.hpp"

namespace tjit::loop {
namespace {

using tile::kColumns;
using tile::kRows;

/// Tells `body` a panel's values for this thread, for `count` terms from `first` on.
void read_panel(const StageContext& context, const Panel& panel, const Index& buffer, const Index& first, int count,
                StageBody& body) {
  const tile::Panel& plan = panel.plan();
  const Patch::Span outer = context.span(plan.outer, 0);
  const auto width = static_cast<int>(
      std::gcd(plan.is_inner_last ? count : outer.run, context.target.vector_bytes / bytes_of(panel.dtype())));
  Copy copy(context.stage.rank());
  for (int term = 0; term < count; term += plan.is_inner_last ? width : 1) {
    for (int own = 0; own < outer.count; own += plan.is_inner_last ? 1 : width) {
      std::tie(copy[plan.inner], copy[plan.outer]) = std::pair(term, own);
      for (const Reg x :
           panel.array().reload_run(panel.position(buffer, outer.start + outer.offset(own), first + term), width)) {
        // A value that is the same for all terms is the first one, since later ones may be past the end.
        if (copy[plan.inner] == 0 || tile::holds(context.varies[plan.value], plan.inner)) body.set(plan.value, copy, x);
        ++copy[plan.is_inner_last ? plan.inner : plan.outer];
      }
    }
  }
}

/// Each pass of the loop adds `terms`.
void multiply_by_threads(const StageContext& context, Patch patch, const ProductStep& step, const Accumulators& sums,
                         int terms, int unroll) {
  const int inner = step.panels[0]->plan().inner;
  const Index origin = patch.spans[inner].start;
  context.indexer.loop(
      0, step.length / terms,
      [&](const Index& number) {
        const Index first = step.first + number * terms;
        patch.spans[inner] = {origin + first, terms};
        StageBody body(context, patch);
        for (const Panel* panel : step.panels) read_panel(context, *panel, step.buffer, first, terms, body);
        sums.add(body);
      },
      unroll);
}

/// The matrix unit takes two fragments along the sum at a time.
class MatrixUnit {
 public:
  MatrixUnit(const StageContext& context, const ProductStep& step, const Accumulators& sums)
      : context_(context), b_(context.builder), step_(step), dtype_(step.panels.back()->dtype()) {
    const auto right =
        std::ranges::find_if(step.panels, [](const Panel* panel) { return panel->plan().outer != kRows; });
    columns_ = (*right)->plan().outer;
    sums.for_each([&](tile::ValueId id, const Copy& copy, Reg variable) {
      sums_[id][{copy[kRows], copy[columns_]}] = variable;
    });
  }

  void run() {
    for (int64_t first = 0; first < step_.length; first += 2 * terms_in_fragment(dtype_)) {
      fragments_.clear();
      for (auto& [id, variables] : sums_) {
        for (int column = 0; column < context_.stage.axes[columns_].unroll; column += 2) {
          for (int row = 0; row < context_.stage.axes[kRows].unroll; row += 2) multiply(id, first, row, column);
        }
      }
    }
  }

 private:
  Fragments fragments(const Panel* panel, int64_t first, int block) {
    if (panel == nullptr) return step_.held[block / 2][first / (2 * terms_in_fragment(dtype_))];
    const auto [known, is_new] = fragments_.try_emplace({panel, block});
    if (!is_new) return known->second;
    known->second = load_fragments(context_, *panel, step_.buffer, step_.first + first, block);
    if (dtype_ == DType::F32) {
      for (Reg& word : known->second) word = b_.pure({Opcode::ToTf32, {DType::U32}, {b_.bitcast(word, DType::F32)}});
    }
    return known->second;
  }

  void multiply(tile::ValueId id, int64_t first, int row, int column) {
    const int block = column / 2;
    const auto [left_panel, right_panel] = step_.factors(context_.stage, id);
    const Fragments left = fragments(left_panel, first, row);
    const Fragments right = fragments(right_panel, first, block - block % 2);
    Instruction instruction{Opcode::MatrixStep,
                            {DType::F32, 4},
                            {left[0], left[1], left[2], left[3], right[block % 2 * 2], right[block % 2 * 2 + 1]}};
    instruction.constant = {dtype_, 0};
    const auto variable = [&](int sum) { return sums_[id].at({row + sum / 2, column + sum % 2}); };
    for (int sum = 0; sum < 4; ++sum) instruction.operands.push_back(b_.read(variable(sum)));
    const Reg result = b_.effect(std::move(instruction));
    for (int sum = 0; sum < 4; ++sum) b_.assign(variable(sum), b_.extract(result, sum));
  }

  const StageContext& context_;
  Builder& b_;
  const ProductStep& step_;
  DType dtype_;
  int columns_ = kColumns;
  std::map<tile::ValueId, std::map<std::pair<int, int>, Reg>> sums_;
  std::map<std::pair<const Panel*, int>, Fragments> fragments_;
};

}  // namespace

/// The matrix unit dictates its shape. In the other, each pair of neighbours and each pair two apart read the same
/// place in one panel, which is when scratch memory serves half a warp's vectors at once.
WarpShape warp_shape(const tile::Stage& stage) {
  return stage.uses_matrix_unit() ? WarpShape{{2, 3, 4}, {0, 1}} : WarpShape{{1, 4}, {0, 2, 3}};
}

Index place_in_product(StageContext& context) {
  Index warp = context.thread / context.target.warp_threads;
  const auto place = [&](int axis, const std::vector<int>& bits) {
    const int warps = context.stage.axes[axis].threads >> bits.size();
    Index position = warp % warps * (1 << bits.size());
    for (size_t digit = 0; digit < bits.size(); ++digit)
      position = position + context.thread / (1 << bits[digit]) % 2 * (1 << digit);
    context.along[axis] = position;
    warp = warp / warps;
  };
  const WarpShape shape = warp_shape(context.stage);
  place(kColumns, shape.column_bits);
  place(kRows, shape.row_bits);
  return warp;
}

std::pair<const Panel*, const Panel*> ProductStep::factors(const tile::Stage& stage, tile::ValueId sum) const {
  std::pair<const Panel*, const Panel*> found;
  for (const tile::ValueId factor : stage.values[stage.values[sum].operands[0]].operands) {
    for (const Panel* panel : panels) {
      if (panel->plan().value == tile::before_widening(stage, factor))
        (panel->plan().outer == kRows ? found.first : found.second) = panel;
    }
  }
  return found;
}

void multiply(const StageContext& context, Patch patch, const ProductStep& step, const Accumulators& sums,
              const std::function<void()>& fetch_ahead) {
  if (context.stage.multiplier == tile::Multiplier::Quads)
    return multiply_in_parts(context, patch, step, sums, fetch_ahead);
  fetch_ahead();
  if (context.stage.multiplier == tile::Multiplier::Warps) return MatrixUnit(context, step, sums).run();
  const auto terms = static_cast<int>(std::gcd(step.length, 4));
  // Unrolling lets loads overlap arithmetic, until the loop outgrows the instruction cache.
  constexpr int kLongestUnrolled = 32;
  multiply_by_threads(context, std::move(patch), step, sums, terms,
                      step.length <= kLongestUnrolled ? kLongestUnrolled / terms : 2);
}

void multiply_singly(const StageContext& context, Patch patch, const ProductStep& step, const Accumulators& sums) {
  multiply_by_threads(context, std::move(patch), step, sums, 1, 1);
}

}  // namespace tjit::loop
