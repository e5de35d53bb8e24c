#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "core/kernel/dialect.hpp"
#include "core/plan/plan.hpp"
#include "core/schedule/tile.hpp"
#include "core/target/target.hpp"

namespace tjit {

/// The distinct kernels of a program, each lowered and printed once.
class KernelSet {
 public:
  KernelSet(const Target& target, const Dialect& dialect) : target_(target), dialect_(dialect) {}

  /// Show it every kernel first. Where many differ only in their constants, those become arguments of one.
  void survey(const tile::Kernel& kernel);
  /// Then add them, in the same order.
  plan::KernelCall add(tile::Kernel kernel, int64_t bytes);
  plan::KernelCall add_sort(const op::Sort& sort, const TensorType& keys);

  /// Spreads the sources evenly over at most this many modules.
  void write_into(plan::Plan& plan, int modules) const;

 private:
  /// Kernels that are equal but for their constants.
  struct Family {
    std::vector<std::vector<Scalar>> variants;  ///< The first few.
    std::vector<bool> differs;
    std::vector<int> kernels;  ///< For each variant, or one for all.
  };
  struct Entry {
    plan::Kernel kernel;
    std::string source;
    Prelude prelude;
  };

  Entry& add_entry();
  int lower_and_print(const tile::Kernel& kernel, int64_t bytes);

  const Target& target_;
  const Dialect& dialect_;
  std::unordered_map<std::string, Family> families_;
  std::vector<Family*> surveyed_;
  size_t added_ = 0;
  std::unordered_map<std::string, int> sorts_;
  std::vector<Entry> entries_;
};

}  // namespace tjit
