#include "core/graph/cotangents.hpp"

#include <cmath>

#include "core/graph/formula.hpp"
#include "core/graph/math_functions.hpp"
#include "core/graph/view_adjoint.hpp"
#include "core/support/error.hpp"
#include "core/support/overloaded.hpp"

namespace tjit {
namespace {

/// `g` times the slope of y = op(a, b), by `a` if `first` and else by `b`. With one operand, `b` is `a`.
Tensor scalar_cotangent(ScalarOp op, Tensor a, Tensor b, Tensor y, Tensor g, bool first) {
  using enum ScalarOp;
  if (op >= kFirstMathOp) return math_function(op).cotangent(a, b, y, g, first);
  switch (op) {
    case Neg: return -g;
    case Abs: return where(a > 0, g, where(a < 0, -g, 0));
    case Sqrt: return g / (y + y);
    case Rsqrt: return g * (-0.5 * y * y * y);
    case Add: return g;
    case Sub: return first ? g : -g;
    case Mul: return g * (first ? b : a);
    case Div: return first ? g / b : -g * (y / b);
    case Fmod: return first ? g : -g * compute(Round, {(a - y) / b});
    case Max:
    case Min: return where(equal(a, b), g * 0.5, where(first == (op == Max) ? a < b : b < a, 0, g));
    case Pow:
      // Where the slope is zero, the formulas must not multiply zero by an infinite 1 / a or log(a).
      if (first) return g * (b * compute(Pow, {where(equal(b, 0) & ~(magnitude(1 / a) < INFINITY), 1, a), b - 1}));
      return g * (y * logarithm(where(equal(a, 0) & (b >= 0), 1, a)));
    default: bug("an operation with no gradient");
  }
}

Tensor map_cotangent(ScalarOp op, Tensor y, Tensor g, int which) {
  const Tensor x = y.operand(0);
  if (op == ScalarOp::Cast) return cast(g, x.dtype());
  if (op == ScalarOp::Select) return which == 1 ? where(x, g, 0) : where(x, 0, g);
  const Tensor wide_g = widened(g);
  const Tensor wide_y = widened(y);
  const Tensor b = widened(y.operand(info(op).arity - 1));
  const Tensor a = info(op).arity == 1 ? b : widened(x);
  return cast(scalar_cotangent(op, a, b, wide_y, wide_g, which == 0), y.dtype());
}

/// For each element, the product of those before it.
Tensor products_before(Tensor x, int axis) { return shifted(scanned(Reduction::Prod, x, axis), axis, 1, 1); }

/// For each element, the product of all others along `axes`. It divides by nothing, so zeros are no special case.
Tensor products_of_others(Tensor x, const Axes& axes) {
  const Axes kept = other_axes(axes, x.rank());
  const Axes order = joined(kept, axes);
  const int last = static_cast<int>(kept.size());
  const Tensor moved = permuted(x, order);
  const Tensor rows = reshaped(moved, joined(picked(x.shape(), kept), {element_count(picked(x.shape(), axes))}));
  const Tensor others = products_before(rows, last) * flipped(products_before(flipped(rows, last), last), last);
  return spread(reshaped(others, moved.shape()), x.shape(), order);
}

Tensor reduce_cotangent(const op::Reduce& reduce, Tensor y, Tensor g) {
  const Tensor x = y.operand(0);
  const auto restored = [&](Tensor total) { return unreduced(total, x.shape(), reduce.axes); };
  if (reduce.reduction == Reduction::Sum) return restored(g);
  if (reduce.reduction == Reduction::Prod) return restored(g) * products_of_others(x, reduce.axes);
  const Tensor wins = equal(x, restored(y));
  return where(wins, restored(g / reduced(Reduction::Sum, cast(wins, x.dtype()), reduce.axes)), 0);
}

Tensor scan_cotangent(const op::Scan& scan, Tensor x, Tensor g) {
  const int axis = scan.axis;
  if (scan.reduction == Reduction::Sum) return flipped(scanned(Reduction::Sum, flipped(g, axis), axis), axis);
  // The recurrence s[i] = g[i] + x[i + 1] * s[i + 1], by doubling, which needs no division by x.
  Tensor factors = shifted(x, axis, -1, 0);
  for (int64_t distance = 1; distance < x.extent(axis); distance *= 2) {
    g = g + factors * shifted(g, axis, -distance, 0);
    factors = factors * shifted(factors, axis, -distance, 0);
  }
  return g * products_before(x, axis);
}

Tensor concat_cotangent(int axis, Tensor y, Tensor g, int which) {
  int64_t start = 0;
  for (int part = 0; part < which; ++part) start += y.operand(part).extent(axis);
  return sliced(g, axis, start, y.operand(which).extent(axis));
}

Tensor scatter_cotangent(const op::Scatter& scatter, Tensor y, Tensor g, int which) {
  Graph& graph = y.graph();
  const Tensor updates = y.operand(1);
  const std::vector<NodeId> positions(y.node().operands.begin() + 2, y.node().operands.end());
  const auto assigned = [&](Tensor base, Tensor items) {
    return scattered(base, items, scatter.indices, positions, false);
  };
  const auto read_back = [&](Tensor base) {
    return y.sibling(graph.gather(base.id(), updates.shape(), scatter.indices, positions));
  };
  if (scatter.adds) return which == 0 ? g : read_back(g);
  if (which == 0) return assigned(g, filled_like(updates, 0));
  // Of the updates that go to one place, only the last has any effect.
  const Tensor turn = tabulated(graph, updates.shape(), flatten(axis_variables(updates.shape()), updates.shape()));
  const Tensor last_turn = assigned(filled(graph, {turn.dtype(), y.shape()}, 0), turn);
  return where(equal(read_back(last_turn), turn), read_back(g), 0);
}

/// Each replica has its own `y`, and the gradient is that of their sum.
Tensor all_reduce_cotangent(Reduction reduction, Tensor y, Tensor g) {
  const Tensor x = y.operand(0);
  const auto across = [&](Reduction how, Tensor part) { return y.sibling(y.graph().all_reduce(how, part.id())); };
  const Tensor total = across(Reduction::Sum, g);
  if (reduction == Reduction::Sum) return total;
  const Tensor special = reduction == Reduction::Prod ? equal(x, 0) : equal(x, y);
  const Tensor count = across(Reduction::Sum, cast(special, x.dtype()));
  if (reduction != Reduction::Prod) return where(special, total / count, 0);
  const Tensor factor = where(special, 1, x);
  return where(equal(count, cast(special, x.dtype())), total * across(Reduction::Prod, factor) / factor, 0);
}

}  // namespace

bool passes_gradient(const Node& node, int which) {
  using enum ScalarOp;
  if (node.is<op::Derivative>()) return which > 0;
  return !node.is(Bitcast) && !node.is(Floor) && !node.is(Ceil) && !node.is(Trunc) && !node.is(Round);
}

Tensor operand_cotangent(Tensor y, Tensor g, int which) {
  return std::visit(
      Overloaded{
          [&](const op::Map& map) { return map_cotangent(map.op, y, g, which); },
          [&](const op::View&) { return view_adjoint(y, g); },
          [&](const op::Concat& concat) { return concat_cotangent(concat.axis, y, g, which); },
          [&](const op::Reduce& reduce) { return reduce_cotangent(reduce, y, g); },
          [&](const op::Contract& contract) {
            const Axes labels = axes_from(0, y.rank());
            return which == 0 ? contracted(g, labels, y.operand(1), contract.right, contract.left)
                              : contracted(y.operand(0), contract.left, g, labels, contract.right);
          },
          [&](const op::Scan& scan) { return scan_cotangent(scan, y.operand(0), g); },
          [&](const op::Scatter& scatter) { return scatter_cotangent(scatter, y, g, which); },
          [&](const op::AllReduce& all_reduce) { return all_reduce_cotangent(all_reduce.reduction, y, g); },
          [&](const op::Derivative& custom) { return y.sibling((*custom.rule)(y.graph(), y.id(), g.id(), which - 1)); },
          [](const auto&) -> Tensor { bug("a gradient of a primitive with no float operand"); },
      },
      y.node().op);
}

}  // namespace tjit
