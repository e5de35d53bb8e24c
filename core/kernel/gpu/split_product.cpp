#include "core/kernel/gpu/split_product.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "core/kernel/gpu/quad_sums.hpp"
#include "core/schedule/gpu/products.hpp"
#include "core/support/math.hpp"

namespace tjit::loop {
namespace {

using enum ScalarOp;
using tile::kParts;
using tile::kQuadTerms;

/// Operands are scaled by this, so that even the last bit of a subnormal one is a normal bf16.
constexpr double kScale = 0x1p23;
/// The matrix unit rounds toward zero, so it adds only this many terms before ordinary arithmetic takes over the sum.
constexpr int64_t kTermsInRun = 64;
/// The parts of the left and the right operand that are multiplied, besides the two largest.
constexpr std::array<std::pair<int, int>, 5> kCorrections{{{2, 0}, {0, 2}, {1, 1}, {1, 0}, {0, 1}}};

template <class Words>
using Parts = std::array<Words, kParts>;

class SplitProduct {
 public:
  SplitProduct(const StageContext& context, const Patch& patch, const ProductStep& step,
               std::function<void()> fetch_ahead)
      : context_(context),
        b_(context.builder),
        patch_(patch),
        step_(step),
        fetch_ahead_(std::move(fetch_ahead)),
        terms_(context.stage.step(step.panels[0]->plan().inner)) {}

  void add_to(const Accumulators& sums) {
    for (const Panel* panel : step_.panels) {
      if (panel->plan().outer != tile::kRows) split_right(*panel);
    }
    b_.effect({Opcode::ShowToQuads});
    b_.barrier();
    for (int64_t done = 0; done < step_.length; done += kTermsInRun) {
      ProductStep run = step_;
      run.first = step_.first + done;
      run.length = std::min(kTermsInRun, step_.length - done);
      const Accumulators partial = sums.partial();
      multiply_parts(run, partial);
      absorb(run, partial, sums);
    }
  }

 private:
  Reg real(double value) const { return b_.constant(Scalar::from_double(DType::F32, value)); }

  /// Each word holds a part of both numbers. The largest parts come first.
  Parts<Reg> split(Reg low, Reg high) const {
    low = b_.map(Mul, {low, real(kScale)});
    high = b_.map(Mul, {high, real(kScale)});
    Parts<Reg> words{};
    for (Reg& word : words) {
      word = Arithmetic(b_, context_.target).to_halves(low, high, DType::BF16);
      low = b_.map(Sub, {low, b_.bitcast(b_.map(Shl, {word, b_.integer(DType::U32, 16)}), DType::F32)});
      high = b_.map(Sub, {high, b_.bitcast(b_.map(And, {word, b_.integer(DType::U32, 0xffff0000)}), DType::F32)});
    }
    return words;
  }

  /// The whole group writes a panel's parts at the start of scratch memory: a line for each column, with one part after
  /// another. Terms 4 apart share a word, as they come to do on the left.
  void split_right(const Panel& panel) {
    const int64_t lines = context_.stage.step(panel.plan().outer);
    const int64_t bytes = tile::parts_bytes(context_.stage, panel.plan());
    const int memory = memories_[&panel] = b_.add_scratch(DType::U32, std::exchange(used_, used_ + bytes), bytes);
    const Shape pieces{terms_ / 8, lines};
    const int64_t count = element_count(pieces);
    const auto piece_at = [&](int64_t done) { return unflatten(min(context_.thread + done, count - 1), pieces); };
    const int width = panel.plan().is_inner_last ? 4 : 1;

    // All loads come first, since the compiler cannot tell that the stores leave the panel alone.
    std::map<int64_t, std::vector<Reg>> loaded;
    for (int64_t done = 0; done < count; done += context_.kernel.threads) {
      const Indices piece = piece_at(done);
      for (int term = 0; term < 8; term += width) {
        const Index position = panel.position(step_.buffer, piece[1], piece[0] * 8 + term);
        std::ranges::copy(panel.array().reload_run(position, width), std::back_inserter(loaded[done]));
      }
    }
    for (const auto& [done, values] : loaded) {
      Parts<std::vector<Reg>> words;
      for (int term = 0; term < 4; ++term) {
        const Parts<Reg> pair = split(values[term], values[term + 4]);
        for (int part = 0; part < kParts; ++part) words[part].push_back(pair[part]);
      }
      const Indices piece = piece_at(done);
      b_.when(context_.indexer.condition(Region::where(count - 1 - done - context_.thread)), [&] {
        for (int part = 0; part < kParts; ++part) {
          const Index position = swizzled(lines, piece[1], piece[0] * 8 + part * terms_);
          context_.array(memory, DType::U32).store_run(position / 2, words[part]);
        }
      });
    }
  }

  Parts<Fragments> split_left(const Panel& panel, const Index& first) const {
    Parts<Fragments> parts{};
    for (int half = 0; half < 2; ++half) {
      const Fragments whole = load_fragments(context_, panel, step_.buffer, first + half * kQuadTerms / 2, 0);
      for (int row = 0; row < 2; ++row) {
        const Parts<Reg> pair = split(b_.bitcast(whole[row], DType::F32), b_.bitcast(whole[row + 2], DType::F32));
        for (int part = 0; part < kParts; ++part) parts[part][2 * half + row] = pair[part];
      }
    }
    return parts;
  }

  QuadOperand right_part(const Panel& panel, int part, const Index& first) const {
    const int64_t lines = context_.stage.step(panel.plan().outer);
    return {context_.array(memories_.at(&panel), DType::U32), DType::BF16,
            swizzled(lines, 0, first + part * terms_) / 2, lines};
  }

  /// The largest products come last, so that the others are not rounded at their size.
  void multiply_parts(const ProductStep& run, const Accumulators& partial) {
    std::map<const Panel*, std::vector<Parts<Fragments>>> lefts;
    std::deque<QuadSums> started;
    for (const tile::ValueId id : partial.values()) {
      const auto [left, right] = run.factors(context_.stage, id);
      QuadSums& sums = started.emplace_back(b_, partial, id, right->plan().outer, true);
      std::vector<Parts<Fragments>>& parts = lefts[left];
      for (int64_t step = 0; step < run.length / kQuadTerms; ++step) {
        const Index first = run.first + step * kQuadTerms;
        if (step == std::ssize(parts)) parts.push_back(split_left(*left, first));
        sums.prepare(parts[step]);
        for (const auto& [own, other] : kCorrections)
          sums.start_adding(parts[step][own], right_part(*right, other, first));
        sums.end_batch();
        if (fetch_ahead_) std::exchange(fetch_ahead_, nullptr)();
      }
      sums.prepare({});
      for (int64_t step = 0; step < run.length / kQuadTerms; ++step)
        sums.start_adding(parts[step][0], right_part(*right, 0, run.first + step * kQuadTerms));
      sums.end_batch();
    }

    for (const QuadSums& sums : started) sums.await(0);
  }

  /// An infinity, a NaN or a huge number spoils the parts. A thread that has met one multiplies the run again by
  /// itself.
  void absorb(const ProductStep& run, const Accumulators& partial, const Accumulators& sums) const {
    std::vector<Reg> variables;
    std::vector<Reg> sizes;
    partial.for_each([&](tile::ValueId, const Copy&, Reg variable) {
      variables.push_back(variable);
      sizes.push_back(b_.map(Abs, {b_.read(variable)}));
    });
    const Reg is_sound = b_.map(Lt, {Arithmetic(b_, context_.target).fold(Add, sizes), real(0x1p127)});
    b_.when(b_.map(Xor, {is_sound, b_.integer(DType::Bool, 1)}), [&] {
      for (const Reg variable : variables) b_.assign(variable, real(0));
      multiply_singly(context_, patch_, run, partial);
    });
    const Reg factor = b_.select(is_sound, real(1 / (kScale * kScale)), real(1));
    auto next = variables.begin();
    sums.for_each([&](tile::ValueId, const Copy&, Reg sum) {
      b_.assign(sum, b_.map(Fma, {b_.read(*next++), factor, b_.read(sum)}));
    });
  }

  const StageContext& context_;
  Builder& b_;
  const Patch& patch_;
  const ProductStep& step_;
  std::function<void()> fetch_ahead_;  ///< Until the quads have their first work.
  int64_t terms_;                      ///< In a panel, for all slices together.
  std::map<const Panel*, int> memories_;
  int64_t used_ = 0;
};

}  // namespace

void multiply_in_parts(const StageContext& context, const Patch& patch, const ProductStep& step,
                       const Accumulators& sums, const std::function<void()>& fetch_ahead) {
  SplitProduct(context, patch, step, fetch_ahead).add_to(sums);
}

}  // namespace tjit::loop
