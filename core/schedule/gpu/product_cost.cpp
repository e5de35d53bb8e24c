#include "core/schedule/gpu/product_cost.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/schedule/gpu/product_form.hpp"
#include "core/schedule/gpu/products.hpp"
#include "core/support/math.hpp"

namespace tjit::tile {
namespace {

// Of one processor.
constexpr double kSchedulers = 4;
constexpr double kRegisterFile = 1 << 16;
constexpr double kCacheBytesInCycle = 24;
/// Scratch memory keeps up only while it is busy this share of the time.
constexpr double kScratchLoad = 0.8;

// In cycles.
constexpr double kMatrixStep = 6;
constexpr double kCopy = 4;
constexpr double kStore = 12;
constexpr double kBarrier = 60;
constexpr double kStartAndEnd = 1500;
constexpr double kLeastQuadStep = 16;  ///< It takes a cycle for each of a thread's sums.
constexpr double kQuadWaits = 300;
constexpr double kSplit = 7;  ///< Of an f32 into its parts.

constexpr double kProductsOfParts = 6;
/// The share of the shorter of two groups' tasks that the longer does not hide.
constexpr double kUnhidden = 0.2;

class ProductCost {
 public:
  ProductCost(const Stage& stage, const TermCost& cost, const Target& target)
      : stage_(stage),
        cost_(cost),
        target_(target),
        is_split_(stage.multiplier == Multiplier::Quads),
        sums_(stage.axes[kRows].unroll * stage.axes[kColumns].unroll),
        warps_(1.0 * stage.threads() / target.warp_threads),
        steps_(ceil_div(stage.axes[kInner].extent, stage.step(kInner))) {}

  double cycles() const {
    const double most_registers = is_split_ ? 240 : 210;
    const double fitting = std::min(kRegisterFile / registers() / stage_.threads(),
                                    static_cast<double>(target_.max_scratch_bytes) / scratch_bytes());
    if (registers() > most_registers || fitting < 1) return std::numeric_limits<double>::infinity();
    double groups = 1;
    for (const int axis : {kBatch, kRows, kColumns})
      groups *= static_cast<double>(ceil_div(stage_.axes[axis].extent, stage_.step(axis)));
    const double in_turn = std::ceil(groups / target_.processors);
    const double at_once = std::floor(std::min(in_turn, fitting));
    const auto steps = static_cast<double>(steps_);
    const double step = is_split_ ? quads_step(at_once) : warps_step(at_once);
    const double waiting = kStartAndEnd + steps * kBarrier + sums_ * kStore;
    return in_turn * steps * std::max(step, fetched_bytes() / kCacheBytesInCycle) +
           std::ceil(in_turn / at_once) * waiting / at_once;
  }

 private:
  /// What one step of one group adds to a processor's time, when it runs this many groups.
  double warps_step(double groups) const {
    // A scheduler with one warp stalls on each of its loads.
    const double choice = groups * warps_ / kSchedulers;
    return busy_cycles() / (choice < 1 ? 0.7 * choice : 1 - 0.3 / choice);
  }

  /// A group splits its operands and multiplies them in turn, so only another group can overlap the two.
  double quads_step(double groups) const {
    const double terms = stage_.axes[kInner].unroll;
    const double sums = sums_ * cost_.sum_bytes / 4;
    const double multiplying =
        warps_ / kQuadWarps * terms / kQuadTerms * kProductsOfParts * std::max(sums, kLeastQuadStep);
    double instructions = warps_ * sums * 2;
    for (const Panel& panel : stage_.panels)
      instructions += elements(panel) / target_.warp_threads * (kSplit + kCopy / panel.width);
    const double splitting = instructions / kSchedulers;
    return std::max({multiplying, splitting, (multiplying + splitting + kQuadWaits) / groups}) +
           (groups > 1 ? kUnhidden * std::min(multiplying, splitting) : 0);
  }

  double element_bytes(const Panel& panel) const { return bytes_of(stage_.values[panel.value].dtype); }
  double elements(const Panel& panel) const {
    return static_cast<double>(stage_.step(panel.outer) * stage_.step(kInner));
  }

  double scratch_bytes() const {
    const int64_t joined = stage_.axes[kInner].threads > 1 ? element_count(slices_shape(stage_)) * cost_.sum_bytes : 0;
    return static_cast<double>(std::max(joined, panel_bytes(stage_) + parts_bytes(stage_)));
  }

  /// For the sums, the operands, each copy's address, and the rest.
  double registers() const {
    constexpr double kForTheRest = 30;
    const int levels = 1 + (steps_ > steps_in_run(stage_) ? 1 : 0) + (is_split_ ? 1 : 0);
    double held = sums_ * cost_.sum_bytes / 4 * levels;
    for (const Panel& panel : stage_.panels) {
      if (!is_split_) held += stage_.axes[panel.outer].unroll * std::max(element_bytes(panel) / 4, 1.0) * 2;
      if (is_split_ && panel.outer == kRows) held += kParts * stage_.axes[kInner].unroll / 4.0;
      held += elements(panel) / panel.width / stage_.threads();
    }
    return held + kForTheRest;
  }

  double fetched_bytes() const {
    double bytes = 0;
    for (const Panel& panel : stage_.panels) bytes += elements(panel) * element_bytes(panel);
    return bytes;
  }

  /// What one step takes of a whole processor's schedulers, or of its scratch memory.
  double busy_cycles() const {
    const double terms = stage_.axes[kInner].unroll * warps_;
    double reads = 0;
    double copies = 0;
    for (const Panel& panel : stage_.panels) {
      const Axis& axis = stage_.axes[panel.outer];
      const double bytes_in_cycle = stage_.uses_matrix_unit() ? 16.0 * axis.run : 8;
      reads += terms * axis.unroll * element_bytes(panel) / bytes_in_cycle;
      copies += elements(panel) / panel.width / target_.warp_threads;
    }
    const double for_each_sum = stage_.uses_matrix_unit() ? cost_.instructions * kMatrixStep / 4 / least_terms(stage_)
                                                          : std::max(cost_.instructions, cost_.sum_bytes / 4.0);
    return std::max((terms * sums_ * for_each_sum + reads + copies * kCopy) / kSchedulers, reads / kScratchLoad);
  }

  const Stage& stage_;
  const TermCost& cost_;
  const Target& target_;
  bool is_split_;
  double sums_;  ///< In each thread.
  double warps_;
  int64_t steps_;
};

}  // namespace

double product_cycles(const Stage& stage, const TermCost& cost, const Target& target) {
  return ProductCost(stage, cost, target).cycles();
}

}  // namespace tjit::tile
