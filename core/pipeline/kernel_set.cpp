#include "core/pipeline/kernel_set.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/kernel/lower.hpp"
#include "core/kernel/printer.hpp"

namespace tjit {
namespace {

/// Up to this many variants each keep their constants, which the C compiler can make use of.
constexpr size_t kMostVariants = 2;

std::vector<tile::Value*> constants_of(tile::Kernel& kernel) {
  std::vector<tile::Value*> constants;
  for (tile::Stage& stage : kernel.stages) {
    for (tile::Value& value : stage.values) {
      if (value.is(tile::Value::Kind::Constant) && value.dtype != DType::Bool) constants.push_back(&value);
    }
  }
  return constants;
}

/// A stage without vectors takes as long as one with a vector's worth of work.
int64_t operations_of(const tile::Kernel& kernel, const Target& target) {
  double total = 0;
  for (const tile::Stage& stage : kernel.stages) total += stage.work() * (target.is_simt() ? 1 : 16.0 / stage.lanes);
  return static_cast<int64_t>(std::min(total, 1e18));
}

}  // namespace

void KernelSet::survey(const tile::Kernel& kernel) {
  tile::Kernel blank = kernel;
  std::vector<Scalar> constants;
  for (tile::Value* value : constants_of(blank)) constants.push_back(std::exchange(value->constant, {value->dtype, 0}));
  Family& family = *surveyed_.emplace_back(&families_[to_string(blank)]);
  if (family.variants.size() <= kMostVariants && std::ranges::count(family.variants, constants) == 0)
    family.variants.push_back(constants);
  family.kernels.resize(family.variants.size(), -1);
  family.differs.resize(constants.size());
  for (size_t slot = 0; slot < constants.size(); ++slot)
    family.differs[slot] = family.differs[slot] || constants[slot] != family.variants[0][slot];
}

plan::KernelCall KernelSet::add(tile::Kernel kernel, int64_t bytes) {
  Family& family = *surveyed_[added_++];
  const bool is_shared = family.variants.size() > kMostVariants;
  plan::KernelCall call;
  std::vector<Scalar> constants;
  for (tile::Value* value : constants_of(kernel)) {
    if (is_shared && family.differs[constants.size()]) {
      value->kind = tile::Value::Kind::Argument;
      value->tensor = static_cast<int>(call.scalars.size());
      call.scalars.push_back({DType::U64, value->constant.cast(carrier_of(value->dtype)).bits});
    }
    constants.push_back(value->constant);
  }
  int& number = family.kernels[is_shared ? 0 : std::ranges::find(family.variants, constants) - family.variants.begin()];
  if (number < 0) number = lower_and_print(kernel, bytes);
  call.kernel = number;
  return call;
}

KernelSet::Entry& KernelSet::add_entry() {
  return entries_.emplace_back(Entry{{fmt::format("kernel{}", entries_.size())}});
}

int KernelSet::lower_and_print(const tile::Kernel& kernel, int64_t bytes) {
  const loop::Function function = lower(kernel, target_);
  Entry& entry = add_entry();
  entry.kernel = {entry.kernel.name,
                  0,
                  kernel.items(),
                  function.threads,
                  function.scratch_bytes,
                  operations_of(kernel, target_),
                  bytes};
  entry.source = print(function, entry.kernel.name, dialect_, entry.prelude);
  return static_cast<int>(entries_.size()) - 1;
}

plan::KernelCall KernelSet::add_sort(const op::Sort& sort, const TensorType& keys) {
  constexpr int64_t kOperationsPerMerge = 8;
  const auto [known, is_new] =
      sorts_.try_emplace(fmt::format("{} {}", to_string(sort), to_string(keys)), static_cast<int>(entries_.size()));
  if (is_new) {
    Entry& entry = add_entry();
    const SortKernel kernel = dialect_.sort_kernel(sort, keys, entry.prelude);
    const int64_t merges = sort.merges ? 1 : static_cast<int64_t>(std::bit_width<uint64_t>(sort.count));
    entry.kernel.items = kernel.items;
    entry.kernel.threads = kernel.threads;
    entry.kernel.scratch_bytes = kernel.scratch_bytes;
    entry.kernel.operations = keys.size() * merges * kOperationsPerMerge;
    entry.kernel.bytes = keys.bytes() + keys.bytes() / keys.shape.back() * sort.kept(keys.shape.back());
    const loop::Function outline{.memories = {{keys.dtype}, {keys.dtype, true}},
                                 .threads = kernel.threads,
                                 .scratch_bytes = kernel.scratch_bytes};
    entry.source = dialect_.opening(entry.kernel.name, outline) + kernel.statements + "}\n";
  }
  return {known->second, {}};
}

void KernelSet::write_into(plan::Plan& plan, int modules) const {
  for (const Entry& entry : entries_) plan.kernels.push_back(entry.kernel);
  std::vector<size_t> largest_first(entries_.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::stable_sort(largest_first, std::greater(),
                           [&](size_t number) { return entries_[number].source.size(); });
  std::vector<size_t> sizes(std::min<size_t>(modules, entries_.size()));
  for (const size_t number : largest_first) {
    const auto lightest = std::ranges::min_element(sizes);
    *lightest += entries_[number].source.size();
    plan.kernels[number].module = static_cast<int>(lightest - sizes.begin());
  }
  for (int module = 0; module < std::ssize(sizes); ++module) {
    Prelude prelude;
    std::string kernels;
    for (size_t number = 0; number < entries_.size(); ++number) {
      if (plan.kernels[number].module != module) continue;
      prelude.add(entries_[number].prelude);
      kernels += "\n" + entries_[number].source;
    }
    plan.modules.push_back({dialect_.header() + prelude.text() + kernels, {}});
  }
}

}  // namespace tjit
