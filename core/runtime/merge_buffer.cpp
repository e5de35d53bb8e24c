#include "core/runtime/merge_buffer.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>

#include "core/runtime/cluster.hpp"
#include "core/support/error.hpp"

namespace tjit {
namespace {

/// Signed integers wrap, so they add and multiply as unsigned ones.
template <class T>
using Wrapping = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;

template <class T>
void combine_as(Reduction reduction, const Memory& totals, const Memory& parts) {
  const auto fold = [&](auto combine) {
    T* const total = reinterpret_cast<T*>(totals.data.get());
    const T* const part = reinterpret_cast<const T*>(parts.data.get());
    for (size_t i = 0; i < totals.bytes / sizeof(T); ++i) total[i] = static_cast<T>(combine(total[i], part[i]));
  };
  switch (reduction) {
    case Reduction::Sum: return fold(std::plus<Wrapping<T>>());
    case Reduction::Prod: return fold(std::multiplies<Wrapping<T>>());
    case Reduction::Max: return fold([](T a, T b) { return a >= b || std::isnan(a) ? a : b; });
    case Reduction::Min: return fold([](T a, T b) { return a <= b || std::isnan(a) ? a : b; });
    default: bug("all_reduce has no such reduction");
  }
}

void combine(Reduction reduction, DType dtype, const Memory& totals, const Memory& parts) {
  switch (dtype) {
    case DType::I32: return combine_as<int32_t>(reduction, totals, parts);
    case DType::I64: return combine_as<int64_t>(reduction, totals, parts);
    case DType::U32: return combine_as<uint32_t>(reduction, totals, parts);
    case DType::U64: return combine_as<uint64_t>(reduction, totals, parts);
    case DType::F32: return combine_as<float>(reduction, totals, parts);
    case DType::F64: return combine_as<double>(reduction, totals, parts);
    default: bug("all_reduce takes only 32- and 64-bit types");
  }
}

}  // namespace

MergeBuffer::MergeBuffer(const plan::Plan& plan, Device& device, int replicas) : plan_(plan), replicas_(replicas) {
  int64_t largest = 0;
  plan::for_each_procedure(plan, [&](const plan::Procedure& procedure) {
    for (const plan::Launch& launch : procedure.launches) {
      if (!std::holds_alternative<plan::AllReduceCall>(launch.call)) continue;
      const TensorType& sent = plan.buffers[launch.arguments.at(0).buffer].type;
      const TensorType& received = plan.buffers[launch.arguments.at(1).buffer].type;
      ensure(sent.dtype == received.dtype && sent.size() == received.size(), "an all_reduce's two tensors differ");
      largest = std::max(largest, sent.bytes());
    }
  });
  if (replicas == 1) return;
  slots_ = device.allocate(largest * replicas, driver::MemoryKind::Pinned);
  merged_ = device.allocate(largest, driver::MemoryKind::Pinned);
}

void MergeBuffer::all_reduce(const plan::Launch& launch, std::deque<Replica>& replicas) {
  const int sent = launch.arguments[0].buffer;
  const int received = launch.arguments[1].buffer;
  const TensorType& type = plan_.buffers[sent].type;
  const int64_t bytes = type.bytes();
  if (replicas_ == 1 || bytes == 0) {
    Replica& only = replicas.front();
    return only.stream(launch.stream).copy(only.context().memory(received), only.context().memory(sent));
  }
  const auto slot = [&](int replica) { return slots_.slice(replica * bytes, bytes); };

  for (Replica& replica : replicas) {
    replica.stream(launch.stream).copy(slot(replica.number()), replica.context().memory(sent));
  }
  // Every stream, as another may still be reading the last result.
  for (Replica& replica : replicas) replica.synchronize();
  cluster::all_gather(slots_.data.get(), bytes * std::ssize(replicas));

  const Memory merged = merged_.slice(0, bytes);
  std::memcpy(merged.data.get(), slots_.data.get(), bytes);
  const Reduction reduction = std::get<plan::AllReduceCall>(launch.call).reduction;
  for (int replica = 1; replica < replicas_; ++replica) combine(reduction, type.dtype, merged, slot(replica));
  for (Replica& replica : replicas) replica.stream(launch.stream).copy(replica.context().memory(received), merged);
  ++merges_;
}

Tree MergeBuffer::describe() const {
  return Tree::record({{"slots", replicas_}, {"slot_bytes", merged_.bytes}, {"merges", merges_}});
}

}  // namespace tjit
