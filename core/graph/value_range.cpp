#include "core/graph/value_range.hpp"

#include <algorithm>
#include <array>

#include "core/support/math.hpp"

namespace tjit {
namespace {

using MaybeRange = std::optional<Range>;

MaybeRange spanning(std::initializer_list<__int128_t> values) {
  const auto [low, high] = std::minmax(values);
  if (low < INT64_MIN || high > INT64_MAX) return std::nullopt;
  return Range{static_cast<int64_t>(low), static_cast<int64_t>(high)};
}

MaybeRange hull(const MaybeRange& a, const MaybeRange& b) {
  return a && b ? spanning({a->low, a->high, b->low, b->high}) : std::nullopt;
}

Range truth(bool always, bool never) { return {always ? 1 : 0, never ? 0 : 1}; }

/// Before the result wraps.
MaybeRange binary_range(ScalarOp op, Range a, Range b) {
  const __int128_t low = a.low;
  const __int128_t high = a.high;
  switch (op) {
    case ScalarOp::Add: return spanning({low + b.low, high + b.high});
    case ScalarOp::Sub: return spanning({low - b.high, high - b.low});
    case ScalarOp::Mul: return spanning({low * b.low, low * b.high, high * b.low, high * b.high});
    case ScalarOp::Max: return Range{std::max(a.low, b.low), std::max(a.high, b.high)};
    case ScalarOp::Min: return Range{std::min(a.low, b.low), std::min(a.high, b.high)};
    case ScalarOp::Lt: return truth(a.high < b.low, a.low >= b.high);
    case ScalarOp::Le: return truth(a.high <= b.low, a.low > b.high);
    case ScalarOp::FloorMod: return b.low > 0 ? MaybeRange({0, b.high - 1}) : std::nullopt;
    case ScalarOp::And: return b.low >= 0 ? MaybeRange({0, b.high}) : std::nullopt;
    case ScalarOp::FloorDiv:
      if (b.low != b.high || b.low <= 0) return std::nullopt;
      return Range{floor_div(a.low, b.low), floor_div(a.high, b.low)};
    default: return std::nullopt;
  }
}

/// Of a float that is clipped to constants, and perhaps rounded, once it is cast to an integer. NaN gives 0.
MaybeRange clipped_range(const Graph& graph, NodeId id) {
  using enum ScalarOp;
  std::optional<ScalarOp> rounding;
  if (graph[id].is(Floor) || graph[id].is(Ceil) || graph[id].is(Round)) {
    rounding = graph[id].as<op::Map>()->op;
    id = graph[id].operands[0];
  }
  if (!graph[id].is(Min) && !graph[id].is(Max)) return std::nullopt;
  const Node& outer = graph[id];
  const Node& inner = graph[outer.operands[0]];
  if (!inner.is(outer.is(Min) ? Max : Min)) return std::nullopt;
  const auto* first = graph[inner.operands[1]].as<op::Constant>();
  const auto* second = graph[outer.operands[1]].as<op::Constant>();
  if (first == nullptr || second == nullptr) return std::nullopt;
  const auto end = [&](Scalar bound) {
    return (rounding ? evaluate(*rounding, bound.dtype, std::array{bound}) : bound).cast(DType::I64).as_int();
  };
  return spanning({end(first->value), end(second->value), 0});
}

MaybeRange unwrapped_range(const Graph& graph, const Node& node, std::span<const MaybeRange> known) {
  const auto operand = [&](int slot) { return known[node.operands[slot]]; };
  if (const auto* constant = node.as<op::Constant>()) return Range{constant->value.as_int(), constant->value.as_int()};
  if (const auto* iota = node.as<op::Iota>()) return iota->value.range();
  if (const auto* view = node.as<op::View>()) {
    return view->region.is_everywhere() ? operand(0) : hull(operand(0), Range{0, 0});
  }
  if (node.is<op::Sort>()) return operand(0);
  if (const auto* reduce = node.as<op::Reduce>()) {
    if (is_positional(reduce->reduction)) return Range{0, graph.shape(node.operands[0])[reduce->axes[0]] - 1};
    return reduce->reduction == Reduction::Max || reduce->reduction == Reduction::Min ? operand(0) : std::nullopt;
  }
  if (node.is(ScalarOp::Cast))
    return is_float(graph.dtype(node.operands[0])) ? clipped_range(graph, node.operands[0]) : operand(0);
  if (node.is(ScalarOp::Select)) return hull(operand(1), operand(2));
  if (!node.is<op::Map>() || node.operands.size() != 2) return std::nullopt;
  const MaybeRange a = operand(0);
  const MaybeRange b = operand(1);
  return a && b ? binary_range(node.as<op::Map>()->op, *a, *b) : std::nullopt;
}

}  // namespace

std::optional<Range> range_of(DType dtype) {
  if (is_float(dtype) || dtype == DType::U64) return std::nullopt;
  return Range{Scalar::lowest(dtype).as_int(), Scalar::highest(dtype).as_int()};
}

std::optional<Range> value_range(const Graph& graph, const Node& node, std::span<const std::optional<Range>> known) {
  const MaybeRange whole = range_of(node.type.dtype);
  if (!whole) return std::nullopt;
  const MaybeRange found = unwrapped_range(graph, node, known);
  return found && found->within(whole->low, whole->high) ? found : whole;
}

}  // namespace tjit
