#include "core/kernel/gpu/warp_product.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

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

void multiply_by_threads(const StageContext& context, Patch patch, const ProductStep& step, const Accumulators& sums) {
  const int inner = step.panels[0]->plan().inner;
  const Index origin = patch.spans[inner].start;
  const auto terms = static_cast<int>(std::gcd(step.length, 4));
  // Unrolling lets loads overlap arithmetic, until the loop outgrows the instruction cache.
  constexpr int kLongestUnrolled = 32;
  const int unroll = step.length <= kLongestUnrolled ? kLongestUnrolled / terms : 2;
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

/// A fragment is a word for each thread: of 8 rows or columns, and 16 bytes along the sum. The matrix unit takes two of
/// them along the sum at a time.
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
    for (int64_t first = 0; first < step_.length; first += 2 * terms_in_fragment()) {
      fragments_.clear();
      for (auto& [id, variables] : sums_) {
        for (int column = 0; column < context_.stage.axes[columns_].unroll; column += 2) {
          for (int row = 0; row < context_.stage.axes[kRows].unroll; row += 2) multiply(id, first, row, column);
        }
      }
    }
  }

 private:
  /// Two neighbouring blocks by two fragments along the sum, in the order of the registers that the matrix unit reads:
  /// on the left the blocks alternate, and on the right the fragments.
  using Fragments = std::array<Reg, 4>;

  int64_t terms_in_fragment() const { return 16 / bytes_of(dtype_); }

  const Panel* panel_of(tile::ValueId sum, bool is_left) const {
    const tile::Stage& stage = context_.stage;
    for (const tile::ValueId factor : stage.values[stage.values[sum].operands[0]].operands) {
      for (const Panel* panel : step_.panels) {
        if (panel->plan().value == tile::before_widening(stage, factor) && (panel->plan().outer == kRows) == is_left)
          return panel;
      }
    }
    return nullptr;
  }

  Fragments load(const Panel& panel, int64_t first, int block) const {
    const tile::Panel& plan = panel.plan();
    const tile::Axis& axis = context_.stage.axes[plan.outer];
    const auto place = [&](const Index& fragment, const Index& outer, const Index& inner) {
      const Index own_block = context_.along[plan.outer] / (8 / axis.run) * 8;
      const auto [across, along] =
          plan.outer == kRows ? std::pair(fragment % 2, fragment / 2) : std::pair(fragment / 2, fragment % 2);
      return panel.position(step_.buffer, (across + block) * (int64_t{axis.threads} * axis.run) + own_block + outer,
                            step_.first + first + along * terms_in_fragment() + inner);
    };
    const Index lane = context_.thread % context_.target.warp_threads;
    Fragments words{};
    if (dtype_ == DType::F32) {
      for (int word = 0; word < 4; ++word)
        words[word] =
            b_.pure({Opcode::ToTf32, {DType::U32}, {panel.array().reload(place(word, lane / 4, lane % 4), 1)}});
      return words;
    }
    const Index row = plan.is_inner_last ? place(lane / 8, lane % 8, 0) : place(lane / 8, 0, lane % 8);
    Instruction instruction = panel.array().access(Opcode::LoadFragments, row, 4, kNone);
    instruction.type.dtype = DType::U32;
    instruction.constant = {DType::Bool, plan.is_inner_last ? 0U : 1U};
    const Reg loaded = b_.effect(std::move(instruction));
    for (int word = 0; word < 4; ++word) words[word] = b_.extract(loaded, word);
    return words;
  }

  Fragments fragments(const Panel* panel, int64_t first, int block) {
    if (panel == nullptr) {
      const int64_t word = first / terms_in_fragment();
      return {step_.held[block][word], step_.held[block + 1][word], step_.held[block][word + 1],
              step_.held[block + 1][word + 1]};
    }
    const auto [known, is_new] = fragments_.try_emplace({panel, block});
    if (is_new) known->second = load(*panel, first, block);
    return known->second;
  }

  void multiply(tile::ValueId id, int64_t first, int row, int column) {
    const int block = column / 2;
    const Fragments left = fragments(panel_of(id, true), first, row);
    const Fragments right = fragments(panel_of(id, false), first, block - block % 2);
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
  return stage.uses_matrix_unit ? WarpShape{{2, 3, 4}, {0, 1}} : WarpShape{{1, 4}, {0, 2, 3}};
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

void multiply(const StageContext& context, Patch patch, const ProductStep& step, const Accumulators& sums) {
  if (context.stage.uses_matrix_unit) return MatrixUnit(context, step, sums).run();
  multiply_by_threads(context, std::move(patch), step, sums);
}

}  // namespace tjit::loop
