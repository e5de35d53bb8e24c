#include "core/reference/primitives.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/graph/formula.hpp"
#include "core/support/error.hpp"
#include "core/support/overloaded.hpp"

namespace tjit {
namespace {

using Operands = std::span<const HostTensor>;

/// The points of a shape, and the tensors whose elements are its further variables.
struct Space {
  Shape shape;
  Operands positions;
};

/// Calls `visit(row-major position, value of index)` for the points of a space that are in `region`, in order.
template <class Visit>
void for_each_point(const Space& space, const Index& index, const Region& region, Visit visit) {
  const Shape& shape = space.shape;
  const int rank = static_cast<int>(shape.size());
  const int64_t size = element_count(shape);
  // Where the index just strides along the last axis, it is evaluated once for each row.
  const bool by_rows = rank > 0 && space.positions.empty() && index.is_linear_in(rank - 1);
  const int64_t stride = by_rows ? index.factor_of(rank - 1) : 0;
  std::vector<int64_t> point(rank + space.positions.size());
  int64_t value = 0;
  for (int64_t position = 0; position < size; ++position) {
    for (size_t k = 0; k < space.positions.size(); ++k) point[rank + k] = space.positions[k].at(position).as_int();
    value = by_rows && point[rank - 1] > 0 ? value + stride : index.evaluate(point);
    if (region.is_everywhere() || region.contains(point)) visit(position, value);
    for (int axis = rank - 1; axis >= 0 && ++point[axis] == shape[axis]; --axis) point[axis] = 0;
  }
}

/// The row-major position of each point among those that differ only in `axes`.
Index position_among(const Shape& shape, const Axes& axes) {
  return flatten(picked(axis_variables(shape), axes), picked(shape, axes));
}

/// Sums and products are accumulated in a `Wide`: a float wider than the elements, or a u64 that wraps as they do.
template <class Wide>
Wide widen(Scalar x) {
  if constexpr (std::is_integral_v<Wide>) {
    return x.as_int();
  } else {
    return x.as_double();
  }
}

Scalar narrow(uint64_t x) { return {DType::U64, x}; }
Scalar narrow(double x) { return Scalar::from_double(DType::F64, x); }
Scalar narrow(long double x) { return narrow(static_cast<double>(x)); }

/// Calls `work` with a zero of the accumulator for a dtype.
template <class Work>
HostTensor with_accumulator(DType dtype, Work work) {
  if (dtype == DType::F64) return work(0.0L);
  return is_float(dtype) ? work(0.0) : work(uint64_t{0});
}

template <class Wide>
HostTensor narrowed(const std::vector<Wide>& totals, const TensorType& type) {
  HostTensor result(type);
  for (int64_t i = 0; i < std::ssize(totals); ++i) result.set(i, narrow(totals[i]));
  return result;
}

/// The elements, as accumulators, with their axes in another order.
template <class Wide>
std::vector<Wide> arranged(const HostTensor& x, const Axes& order) {
  std::vector<Wide> elements(x.type().size());
  for_each_point({x.type().shape}, position_among(x.type().shape, order), {},
                 [&](int64_t from, int64_t to) { elements[to] = widen<Wide>(x.at(from)); });
  return elements;
}

template <class Element>
HostTensor generated(const TensorType& type, Element element) {
  HostTensor result(type);
  const int64_t size = type.size();
  for (int64_t i = 0; i < size; ++i) result.set(i, element(i));
  return result;
}

HostTensor map(ScalarOp op, const TensorType& type, Operands operands) {
  std::array<Scalar, 3> elements;
  return generated(type, [&](int64_t i) {
    for (size_t k = 0; k < operands.size(); ++k) elements[k] = operands[k].at(i);
    return evaluate(op, type.dtype, std::span(elements).first(operands.size()));
  });
}

/// `element(index)` inside the region, and zero outside.
template <class Element>
HostTensor tabulate(const TensorType& type, Operands positions, const Index& index, const Region& region,
                    Element element) {
  HostTensor result(type);
  for_each_point({type.shape, positions}, index, region, [&](int64_t i, int64_t at) { result.set(i, element(at)); });
  return result;
}

HostTensor concat(int axis, const TensorType& type, Operands parts) {
  HostTensor result(type);
  int64_t start = 0;
  for (const HostTensor& part : parts) {
    Indices place = axis_variables(part.type().shape);
    place[axis] = place[axis] + start;
    for_each_point({part.type().shape}, flatten(place, type.shape), {},
                   [&](int64_t from, int64_t to) { result.set(to, part.at(from)); });
    start += part.type().shape[axis];
  }
  return result;
}

/// Accumulates `x` along `axes`, and calls `report(position in x, running total)` on the way. Gives the totals.
template <class Wide, class Report>
std::vector<Wide> accumulate(Reduction reduction, const HostTensor& x, const Axes& axes, Report report) {
  const Shape& shape = x.type().shape;
  const Axes kept = other_axes(axes, x.type().rank());
  const bool sums = reduction == Reduction::Sum;
  std::vector<Wide> totals(element_count(picked(shape, kept)), sums ? 0 : 1);
  for_each_point({shape}, position_among(shape, kept), {}, [&](int64_t from, int64_t to) {
    const auto term = widen<Wide>(x.at(from));
    totals[to] = sums ? totals[to] + term : totals[to] * term;
    report(from, totals[to]);
  });
  return totals;
}

HostTensor extremum(const op::Reduce& reduce, const TensorType& type, const HostTensor& x) {
  const bool greatest = combiner_of(reduce.reduction) == ScalarOp::Max;
  const auto is_nan = [](Scalar value) { return std::isnan(value.as_double()); };
  const auto beats = [&](Scalar value, Scalar best) {
    const std::array pair = greatest ? std::array{best, value} : std::array{value, best};
    return !is_nan(best) && (is_nan(value) || evaluate(ScalarOp::Lt, DType::Bool, pair).bits != 0);
  };
  const Shape& shape = x.type().shape;
  std::vector<int64_t> winners(type.size(), -1);
  for_each_point({shape}, position_among(shape, other_axes(reduce.axes, x.type().rank())), {},
                 [&](int64_t from, int64_t to) {
                   if (winners[to] < 0 || beats(x.at(from), x.at(winners[to]))) winners[to] = from;
                 });
  if (reduce.reduction == Reduction::Max || reduce.reduction == Reduction::Min) {
    return generated(type, [&](int64_t i) { return x.at(winners[i]); });
  }
  const int axis = reduce.axes[0];
  const int64_t stride = strides_of(shape)[axis];
  return generated(type, [&](int64_t i) { return Scalar::from_int(type.dtype, winners[i] / stride % shape[axis]); });
}

HostTensor reduce(const op::Reduce& primitive, const TensorType& type, const HostTensor& x) {
  if (primitive.reduction != Reduction::Sum && primitive.reduction != Reduction::Prod) {
    return extremum(primitive, type, x);
  }
  return with_accumulator(type.dtype, [&]<class Wide>(Wide) {
    return narrowed(accumulate<Wide>(primitive.reduction, x, primitive.axes, [](int64_t, Wide) {}), type);
  });
}

HostTensor scan(const op::Scan& primitive, const HostTensor& x) {
  return with_accumulator(x.type().dtype, [&]<class Wide>(Wide) {
    HostTensor result(x.type());
    accumulate<Wide>(primitive.reduction, x, {primitive.axis},
                     [&](int64_t i, Wide sum) { result.set(i, narrow(sum)); });
    return result;
  });
}

template <class Wide>
Wide blend(Reduction reduction, std::span<const Wide> scores, const Wide* values) {
  const auto is_masked = [](Wide score) { return score == -INFINITY; };
  if (reduction == Reduction::BlendUnlessEmpty && std::ranges::all_of(scores, is_masked)) return 0;
  const Wide peak = std::ranges::max(scores);
  Wide total = 0;
  Wide sum = 0;
  for (const Wide score : scores) {
    const Wide weight = std::exp(score - peak);
    total += weight;
    sum += weight * *values++;
  }
  return reduction == Reduction::BlendUnlessNan && std::isnan(total) ? 0 : sum / total;
}

/// Arranges both operands so that the summed labels are last, which makes each element one dot product.
template <class Wide>
HostTensor contract(const op::Contract& primitive, const Shape& extents, const TensorType& type, Operands operands) {
  const int64_t depth = element_count(Shape(extents.begin() + type.rank(), extents.end()));
  std::array<std::vector<Wide>, 2> rows;
  std::array<std::vector<int64_t>, 2> row_of;
  for (const int side : {0, 1}) {
    Axes labels = side == 0 ? primitive.left : primitive.right;
    Axes order = axes_from(0, static_cast<int>(labels.size()));
    std::ranges::sort(order, {}, [&](int axis) { return labels[axis]; });
    rows[side] = arranged<Wide>(operands[side], order);
    labels = picked(labels, order);
    std::erase_if(labels, [&](int label) { return label >= type.rank(); });
    for_each_point({type.shape}, position_among(type.shape, labels), {},
                   [&](int64_t, int64_t row) { row_of[side].push_back(row); });
  }
  return generated(type, [&](int64_t i) {
    const Wide* left = rows[0].data() + row_of[0][i] * depth;
    const Wide* right = rows[1].data() + row_of[1][i] * depth;
    if constexpr (std::is_floating_point_v<Wide>) {
      if (is_blend(primitive.reduction)) return narrow(blend(primitive.reduction, std::span(left, depth), right));
    }
    return narrow(std::transform_reduce(left, left + depth, right, Wide{0}));
  });
}

HostTensor scatter(const op::Scatter& primitive, Operands operands) {
  const HostTensor& base = operands[0];
  const HostTensor& updates = operands[1];
  const Region inside = primitive.is_partitioned ? Region::inside(primitive.indices, base.type().shape) : Region();
  const auto for_each_update = [&](const std::function<void(int64_t, int64_t)>& apply) {
    for_each_point({updates.type().shape, operands.subspan(2)}, flatten(primitive.indices, base.type().shape), inside,
                   apply);
  };
  if (primitive.adds) {
    return with_accumulator(base.type().dtype, [&]<class Wide>(Wide) {
      std::vector<Wide> totals = arranged<Wide>(base, axes_from(0, base.type().rank()));
      for_each_update([&](int64_t from, int64_t to) { totals[to] += widen<Wide>(updates.at(from)); });
      return narrowed(totals, base.type());
    });
  }
  HostTensor result = generated(base.type(), [&](int64_t i) { return base.at(i); });
  for_each_update([&](int64_t from, int64_t to) { result.set(to, updates.at(from)); });
  return result;
}

HostTensor sort(const op::Sort& primitive, const TensorType& type, const HostTensor& keys) {
  const int64_t length = keys.type().shape.back();
  std::vector<int64_t> piece;
  return generated(type, [&](int64_t i) {
    const int64_t place = i % type.shape.back();
    if (place % primitive.count == 0) {
      const int64_t row = i / type.shape.back() * length;
      const int64_t start = place / primitive.count * primitive.piece;
      piece.resize(std::min(primitive.piece, length - start));
      for (int64_t k = 0; k < std::ssize(piece); ++k) piece[k] = keys.at(row + start + k).as_int();
      std::ranges::sort(piece);
    }
    return Scalar::from_int(type.dtype, piece[place % primitive.count]);
  });
}

HostTensor check(const op::Check& primitive, const Origin& origin, const HostTensor& x) {
  const int64_t size = x.type().size();
  for (int64_t i = 0; i < size; ++i) {
    const int64_t index = x.at(i).as_int();
    if (index >= primitive.allowed.low && index <= primitive.allowed.high) continue;
    fail("in '{}', index {} {}", origin.name, index, primitive.complaint);
  }
  return x;
}

HostTensor all_reduce(Reduction reduction, Operands replicas) {
  HostTensor total = replicas[0];
  for (const HostTensor& part : replicas.subspan(1)) {
    total = map(combiner_of(reduction), total.type(), std::array{total, part});
  }
  return total;
}

}  // namespace

HostTensor evaluate_primitive(const Graph& graph, const Node& node, Operands operands) {
  const TensorType& type = node.type;
  return std::visit(Overloaded{
                        [&](const op::Constant& p) { return generated(type, [&](int64_t) { return p.value; }); },
                        [&](const op::Iota& p) {
                          return tabulate(type, {}, p.value, {},
                                          [&](int64_t value) { return Scalar::from_int(type.dtype, value); });
                        },
                        [&](const op::Mask& p) {
                          return tabulate(type, {}, 0, p.region, [](int64_t) { return Scalar{DType::Bool, 1}; });
                        },
                        [&](const op::Map& p) { return map(p.op, type, operands); },
                        [&](const op::View& p) {
                          return tabulate(type, operands.subspan(1), flatten(p.indices, operands[0].type().shape),
                                          p.region, [&](int64_t from) { return operands[0].at(from); });
                        },
                        [&](const op::Concat& p) { return concat(p.axis, type, operands); },
                        [&](const op::Reduce& p) { return reduce(p, type, operands[0]); },
                        [&](const op::Contract& p) {
                          return with_accumulator(type.dtype, [&]<class Wide>(Wide) {
                            return contract<Wide>(p, label_extents(graph, node), type, operands);
                          });
                        },
                        [&](const op::Scan& p) { return scan(p, operands[0]); },
                        [&](const op::Scatter& p) { return scatter(p, operands); },
                        [&](const op::Sort& p) { return sort(p, type, operands[0]); },
                        [&](const op::Check& p) {
                          return check(p, graph.origins()[definition_of(graph.origins(), node.origin)], operands[0]);
                        },
                        [&](const op::AllReduce& p) { return all_reduce(p.reduction, operands); },
                        [](const auto&) -> HostTensor { bug("a primitive that computes nothing"); },
                    },
                    node.op);
}

}  // namespace tjit
