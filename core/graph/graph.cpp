#include "core/graph/graph.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/support/error.hpp"
#include "core/support/joined.hpp"
#include "core/support/overloaded.hpp"

namespace tjit {
namespace {

struct ReductionInfo {
  std::string_view name;
  ScalarOp combiner;
};

/// In the order of Reduction.
constexpr auto kReductions = std::to_array<ReductionInfo>({
    {"sum", ScalarOp::Add},
    {"prod", ScalarOp::Mul},
    {"max", ScalarOp::Max},
    {"min", ScalarOp::Min},
    {"argmax", ScalarOp::Max},
    {"argmin", ScalarOp::Min},
    {"blend", ScalarOp::Add},
    {"blend_unless_empty", ScalarOp::Add},
    {"blend_unless_nan", ScalarOp::Add},
});

bool is_in_domain(Domain domain, DType dtype) {
  switch (domain) {
    case Domain::Number: return dtype != DType::Bool;
    case Domain::Float: return is_float(dtype);
    case Domain::Integer: return is_integer(dtype);
    case Domain::Bits: return !is_float(dtype);
    default: return true;
  }
}

void ensure_wide(DType dtype) { ensure(bytes_of(dtype) >= 4, "an accumulation in fewer than 32 bits"); }

std::string to_string(const Indices& indices) {
  std::vector<std::string> parts;
  for (const Index& index : indices) parts.push_back(to_string(index));
  return fmt::format("[{}]", fmt::join(parts, ", "));
}

}  // namespace

int Graph::add_origin(Origin origin) {
  origins_.push_back(std::move(origin));
  return static_cast<int>(origins_.size()) - 1;
}

Graph Graph::empty_copy() const {
  Graph copy;
  copy.origins_ = origins_;
  return copy;
}

NodeId Graph::add(Op op, TensorType type, std::vector<NodeId> operands) {
  if (!is_addressable(type)) fail("a tensor of type {} would take 2^63 bytes or more", to_string(type));
  nodes_.push_back({std::move(op), std::move(type), std::move(operands), origin_});
  return size() - 1;
}

NodeId Graph::parameter(int variable, TensorType type) { return add(op::Parameter{variable}, std::move(type), {}); }

NodeId Graph::constant(Scalar value, Shape shape) {
  return add(op::Constant{value}, {value.dtype, std::move(shape)}, {});
}

NodeId Graph::iota(Index value, TensorType type) { return add(op::Iota{std::move(value)}, std::move(type), {}); }

NodeId Graph::mask(Region region, Shape shape) {
  return add(op::Mask{std::move(region)}, {DType::Bool, std::move(shape)}, {});
}

NodeId Graph::map(ScalarOp op, std::vector<NodeId> operands) {
  ensure(std::ssize(operands) == info(op).arity, "a map with the wrong number of operands");
  TensorType result = type(operands.back());
  ensure(is_in_domain(info(op).domain, result.dtype), "a map outside its domain");
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    const DType expected = op == ScalarOp::Select && slot == 0 ? DType::Bool : result.dtype;
    ensure(dtype(operands[slot]) == expected && shape(operands[slot]) == result.shape, "a map of unequal types");
  }
  if (is_comparison(op)) result.dtype = DType::Bool;
  return add(op::Map{op}, std::move(result), std::move(operands));
}

NodeId Graph::cast(NodeId x, DType dtype) {
  return type(x).dtype == dtype ? x : add(op::Map{ScalarOp::Cast}, {dtype, shape(x)}, {x});
}

NodeId Graph::bitcast(NodeId x, DType dtype) {
  ensure(bytes_of(dtype) == bytes_of(type(x).dtype), "a bitcast between sizes");
  return type(x).dtype == dtype ? x : add(op::Map{ScalarOp::Bitcast}, {dtype, shape(x)}, {x});
}

NodeId Graph::view(NodeId x, Shape shape, Indices indices, Region region) {
  ensure(std::ssize(indices) == type(x).rank(), "a view with the wrong number of indices");
  region.intersect(Region::inside(indices, type(x).shape));
  return add(op::View{std::move(indices), std::move(region)}, {dtype(x), std::move(shape)}, {x});
}

NodeId Graph::gather(NodeId x, Shape shape, Indices indices, const std::vector<NodeId>& positions) {
  for (const NodeId position : positions) ensure(type(position).shape == shape, "a gather of unequal shapes");
  Region region = Region::inside(indices, type(x).shape);
  return add(op::View{std::move(indices), std::move(region)}, {dtype(x), std::move(shape)}, joined({x}, positions));
}

NodeId Graph::reshape(NodeId x, Shape shape) {
  ensure(element_count(shape) == type(x).size(), "a reshape that changes the size");
  Indices indices = unflatten(flatten(axis_variables(shape), shape), type(x).shape);
  return view(x, std::move(shape), std::move(indices));
}

NodeId Graph::broadcast(NodeId x, Shape shape, const std::vector<int>& axes) {
  Indices indices;
  for (size_t axis = 0; axis < axes.size(); ++axis) indices.push_back(Index::variable(axes[axis], type(x).shape[axis]));
  return view(x, std::move(shape), std::move(indices));
}

NodeId Graph::slice(NodeId x, int axis, int64_t start, int64_t length) {
  Shape result = shape(x);
  result[axis] = length;
  Indices indices = axis_variables(result);
  indices[axis] = indices[axis] + start;
  return view(x, std::move(result), std::move(indices));
}

NodeId Graph::concat(std::vector<NodeId> parts, int axis) {
  TensorType result = type(parts[0]);
  result.shape[axis] = 0;
  for (const NodeId part : parts) {
    if (__builtin_add_overflow(result.shape[axis], shape(part)[axis], &result.shape[axis])) {
      fail("the joined tensor would take 2^63 bytes or more");
    }
  }
  return add(op::Concat{axis}, std::move(result), std::move(parts));
}

NodeId Graph::reduce(Reduction reduction, NodeId x, std::vector<int> axes) {
  ensure_wide(dtype(x));
  ensure(std::ranges::is_sorted(axes), "reduction axes out of order");
  TensorType result{dtype(x), {}};
  for (int axis = 0; axis < type(x).rank(); ++axis) {
    if (!std::ranges::binary_search(axes, axis)) result.shape.push_back(shape(x)[axis]);
  }
  if (is_positional(reduction)) {
    result.dtype = shape(x)[axes[0]] <= INT32_MAX ? DType::I32 : DType::I64;
  }
  return add(op::Reduce{reduction, std::move(axes)}, std::move(result), {x});
}

NodeId Graph::contract(NodeId left, std::vector<int> left_labels, NodeId right, std::vector<int> right_labels,
                       int rank) {
  ensure_wide(dtype(left));
  ensure(dtype(left) == dtype(right), "a contraction of unequal dtypes");
  Node node{op::Contract{std::move(left_labels), std::move(right_labels)}, {}, {left, right}};
  Shape result = label_extents(*this, node);
  result.resize(rank);
  return add(std::move(node.op), {dtype(left), std::move(result)}, {left, right});
}

NodeId Graph::scan(Reduction reduction, NodeId x, int axis) {
  ensure_wide(dtype(x));
  return add(op::Scan{reduction, axis}, type(x), {x});
}

NodeId Graph::scatter(NodeId base, NodeId updates, Indices indices, const std::vector<NodeId>& positions, bool adds) {
  if (adds) ensure_wide(dtype(base));
  ensure(dtype(base) == dtype(updates), "a scatter of unequal dtypes");
  return add(op::Scatter{std::move(indices), adds}, type(base), joined({base, updates}, positions));
}

NodeId Graph::sort(NodeId keys, op::Sort how) {
  ensure(dtype(keys) == DType::I32 || dtype(keys) == DType::I64, "a sort of other keys than i32 or i64");
  TensorType result = type(keys);
  result.shape.back() = how.kept(result.shape.back());
  return add(how, std::move(result), {keys});
}

NodeId Graph::check(NodeId index, Range allowed, std::string complaint) {
  ensure(allowed.low <= 0 && allowed.high >= 0, "a check that 0 fails");
  return add(op::Check{allowed, std::move(complaint)}, type(index), {index});
}

NodeId Graph::all_reduce(Reduction reduction, NodeId x) {
  ensure_wide(dtype(x));
  return add(op::AllReduce{reduction}, type(x), {x});
}

NodeId Graph::with_derivative(NodeId value, const std::vector<NodeId>& inputs, op::Derivative::Rule rule) {
  return add(op::Derivative{std::make_shared<const op::Derivative::Rule>(std::move(rule))}, type(value),
             joined({value}, inputs));
}

std::vector<bool> reachable(const Graph& graph, std::span<const NodeId> roots) {
  std::vector<bool> reached(graph.size());
  for (const NodeId root : roots) reached[root] = true;
  for (NodeId id = graph.size(); id-- > 0;) {
    if (!reached[id]) continue;
    for (const NodeId operand : graph[id].operands) reached[operand] = true;
  }
  return reached;
}

const op::View* as_plain_view(const Node& node) {
  const auto* view = node.as<op::View>();
  return view != nullptr && node.operands.size() == 1 && view->region.is_everywhere() ? view : nullptr;
}

bool is_reshape(const Graph& graph, const Node& node) {
  const op::View* view = as_plain_view(node);
  if (view == nullptr) return false;
  const TensorType& source = graph.type(node.operands[0]);
  const Index position = flatten(axis_variables(node.type.shape), node.type.shape);
  return source.size() == node.type.size() && view->indices == unflatten(position, source.shape);
}

Shape label_extents(const Graph& graph, const Node& contraction) {
  Shape extents;
  const auto read = [&](const std::vector<int>& labels, NodeId operand) {
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      extents.resize(std::max<size_t>(extents.size(), labels[axis] + 1));
      extents[labels[axis]] = graph.shape(operand)[axis];
    }
  };
  read(contraction.as<op::Contract>()->left, contraction.operands[0]);
  read(contraction.as<op::Contract>()->right, contraction.operands[1]);
  return extents;
}

Scalar identity_of(Reduction reduction, DType dtype) {
  switch (combiner_of(reduction)) {
    case ScalarOp::Max: return Scalar::lowest(dtype);
    case ScalarOp::Min: return Scalar::highest(dtype);
    default: return Scalar::from_int(dtype, reduction == Reduction::Prod ? 1 : 0);
  }
}

ScalarOp combiner_of(Reduction reduction) { return kReductions[static_cast<size_t>(reduction)].combiner; }

std::string_view name_of(Reduction reduction) { return kReductions[static_cast<size_t>(reduction)].name; }

std::string to_string(const Op& op) {
  return std::visit(
      Overloaded{
          [](const op::Parameter& p) { return fmt::format("parameter {}", p.variable); },
          [](const op::Constant& p) { return "constant " + to_string(p.value); },
          [](const op::Iota& p) { return "iota " + to_string(p.value); },
          [](const op::Mask& p) { return "mask " + to_string(p.region); },
          [](const op::Map& p) { return std::string(info(p.op).name); },
          [](const op::View& p) {
            return "view " + to_string(p.indices) + (p.region.is_everywhere() ? "" : " where " + to_string(p.region));
          },
          [](const op::Concat& p) { return fmt::format("concat {}", p.axis); },
          [](const op::Reduce& p) {
            return fmt::format("reduce {} [{}]", name_of(p.reduction), fmt::join(p.axes, ", "));
          },
          [](const op::Contract& p) {
            const std::string_view product = p.is_for_library ? "matmul" : "contract";
            return fmt::format("{} [{}] [{}]", is_blend(p.reduction) ? name_of(p.reduction) : product,
                               fmt::join(p.left, ", "), fmt::join(p.right, ", "));
          },
          [](const op::Scan& p) {
            return fmt::format("scan {} {}{}", name_of(p.reduction), p.axis,
                               p.piece == 0 ? "" : fmt::format(" by {}", p.piece));
          },
          [](const op::Scatter& p) {
            return fmt::format("scatter {}{}{}", p.adds ? "add " : "", p.is_partitioned ? "partitioned " : "",
                               to_string(p.indices));
          },
          [](const op::Sort& p) { return fmt::format("{} {} of {}", p.merges ? "merge" : "sort", p.count, p.piece); },
          [](const op::Check& p) { return fmt::format("check {} {} {}", p.allowed.low, p.allowed.high, p.complaint); },
          [](const op::AllReduce& p) { return fmt::format("all_reduce {}", name_of(p.reduction)); },
          [](const op::Derivative&) { return std::string("derivative"); },
      },
      op);
}

}  // namespace tjit
