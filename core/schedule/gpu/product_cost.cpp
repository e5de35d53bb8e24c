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

class ProductCost {
 public:
  ProductCost(const Stage& stage, const TermCost& cost, const Target& target)
      : stage_(stage),
        cost_(cost),
        target_(target),
        sums_(stage.axes[kRows].unroll * stage.axes[kColumns].unroll),
        warps_(1.0 * stage.threads() / target.warp_threads),
        steps_(ceil_div(stage.axes[kInner].extent, stage.step(kInner))) {}

  double cycles() const {
    constexpr double kMostRegisters = 210;
    const double fitting = std::min(kRegisterFile / registers() / stage_.threads(),
                                    static_cast<double>(target_.max_scratch_bytes) / scratch_bytes());
    if (registers() > kMostRegisters || fitting < 1) return std::numeric_limits<double>::infinity();
    double groups = 1;
    for (const int axis : {kBatch, kRows, kColumns})
      groups *= static_cast<double>(ceil_div(stage_.axes[axis].extent, stage_.step(axis)));
    const double in_turn = std::ceil(groups / target_.processors);
    const double at_once = std::floor(std::min(in_turn, fitting));
    // A scheduler with one warp stalls on each of its loads.
    const double choice = at_once * warps_ / kSchedulers;
    const double efficiency = choice < 1 ? 0.7 * choice : 1 - 0.3 / choice;
    const auto steps = static_cast<double>(steps_);
    const double waiting = kStartAndEnd + steps * kBarrier + sums_ * kStore;
    return in_turn * steps * std::max(busy_cycles() / efficiency, fetched_bytes() / kCacheBytesInCycle) +
           std::ceil(in_turn / at_once) * waiting / at_once;
  }

 private:
  double element_bytes(const Panel& panel) const { return bytes_of(stage_.values[panel.value].dtype); }
  double elements(const Panel& panel) const {
    return static_cast<double>(stage_.step(panel.outer) * stage_.step(kInner));
  }

  double scratch_bytes() const {
    const int64_t joined = stage_.axes[kInner].threads > 1 ? element_count(slices_shape(stage_)) * cost_.sum_bytes : 0;
    return static_cast<double>(
        std::max(joined, panel_bytes(stage_) * std::min<int64_t>(panel_buffers(stage_), steps_)));
  }

  /// For the sums, the operands, each copy's address, and the rest.
  double registers() const {
    constexpr double kForTheRest = 30;
    double held = sums_ * cost_.sum_bytes / 4 * (steps_ > steps_in_run(stage_) ? 2 : 1);
    for (const Panel& panel : stage_.panels) {
      held += stage_.axes[panel.outer].unroll * std::max(element_bytes(panel) / 4, 1.0) * 2;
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
      const double bytes_in_cycle = stage_.uses_matrix_unit ? 16.0 * axis.run : 8;
      reads += terms * axis.unroll * element_bytes(panel) / bytes_in_cycle;
      copies += elements(panel) / panel.width / target_.warp_threads;
    }
    const double for_each_sum = stage_.uses_matrix_unit ? cost_.instructions * kMatrixStep / 4 / least_terms(stage_)
                                                        : std::max(cost_.instructions, cost_.sum_bytes / 4.0);
    return std::max((terms * sums_ * for_each_sum + reads + copies * kCopy) / kSchedulers, reads / kScratchLoad);
  }

  const Stage& stage_;
  const TermCost& cost_;
  const Target& target_;
  double sums_;  ///< In each thread.
  double warps_;
  int64_t steps_;
};

}  // namespace

double product_cycles(const Stage& stage, const TermCost& cost, const Target& target) {
  return ProductCost(stage, cost, target).cycles();
}

}  // namespace tjit::tile
