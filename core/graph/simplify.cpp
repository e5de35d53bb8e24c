#include "core/graph/simplify.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "core/graph/value_range.hpp"
#include "core/support/joined.hpp"
#include "core/support/math.hpp"

namespace tjit {
namespace {

using enum ScalarOp;
/// The node that takes the place of another, if a rule applies.
using Simpler = std::optional<NodeId>;

/// Index arithmetic folds only below this, so that no later product with a stride overflows unnoticed.
constexpr int64_t kLargestFoldedIndex = int64_t{1} << 31;
/// An index with more atoms costs more to evaluate than folding it saves.
constexpr int64_t kMostAtoms = 24;

uint64_t hash_of(const Node& node) {
  uint64_t hash = mix(node.op.index(), static_cast<uint64_t>(node.type.dtype));
  for (const NodeId operand : node.operands) hash = mix(hash, operand);
  for (const int64_t extent : node.type.shape) hash = mix(hash, extent);
  if (const auto* parameter = node.as<op::Parameter>()) return mix(hash, parameter->variable);
  if (const auto* constant = node.as<op::Constant>()) return mix(hash, constant->value.bits);
  if (const auto* iota = node.as<op::Iota>()) return mix(hash, iota->value.hash());
  if (const auto* mask = node.as<op::Mask>()) return mix(hash, hash_of(mask->region.bounds()));
  if (const auto* view = node.as<op::View>()) return mix(hash, hash_of(view->indices));
  return hash;
}

bool is_simple(const Indices& indices) {
  return std::ranges::all_of(indices, [](const Index& index) { return index.complexity() <= kMostAtoms; });
}

bool is_modest(const Index& index) {
  return index.range().within(-kLargestFoldedIndex, kLargestFoldedIndex) && index.complexity() <= kMostAtoms;
}

/// Whether a view reads each element of a padded source several times, as overlapping windows do.
bool is_spread_padding(const Node& source, const Node& view) {
  return !source.as<op::View>()->region.is_everywhere() &&
         view.type.size() / kReadsToStorePadding >= source.type.size();
}

/// Whether every value of `from` survives a cast to `to`.
bool is_lossless(DType from, DType to) {
  if (is_float(from)) return is_float(to) && bytes_of(to) > bytes_of(from);
  const auto narrow = range_of(from);
  const auto wide = range_of(to);
  return narrow && wide && narrow->within(wide->low, wide->high);
}

class Simplifier {
 public:
  NodeId visit(Graph& graph, Node node) {
    graph_ = &graph;
    return make(std::move(node));
  }

 private:
  const Node& at(NodeId id) const { return (*graph_)[id]; }

  /// Adds the simplest form of a node, unless the graph has it already.
  NodeId make(Node node) {
    const std::optional<Range> range = value_range(*graph_, node, ranges_);
    if (node.type.size() == 0) {
      node = {op::Constant{{node.type.dtype, 0}}, node.type, {}};
    } else if (range && range->low == range->high && !node.is<op::Parameter>()) {
      node = {op::Constant{Scalar::from_int(node.type.dtype, range->low)}, node.type, {}};
    } else if (const Simpler simpler = std::visit([&](auto& op) { return rule(op, node); }, node.op)) {
      return *simpler;
    }
    const uint64_t hash = hash_of(node);
    for (auto [entry, end] = known_.equal_range(hash); entry != end; ++entry) {
      const Node& twin = at(entry->second);
      if (twin.operands == node.operands && twin.type == node.type && twin.op == node.op) return entry->second;
    }
    ranges_.push_back(range);
    return known_.emplace(hash, keep(*graph_, std::move(node)))->second;
  }

  NodeId constant(Scalar value, const Shape& shape) { return make({op::Constant{value}, {value.dtype, shape}, {}}); }
  NodeId zeros(const TensorType& type) { return constant({type.dtype, 0}, type.shape); }
  NodeId mask(Region region, const Shape& shape) {
    return make({op::Mask{std::move(region)}, {DType::Bool, shape}, {}});
  }
  NodeId map(ScalarOp op, const TensorType& type, std::vector<NodeId> operands) {
    return make({op::Map{op}, type, std::move(operands)});
  }
  NodeId view(NodeId x, const Shape& shape, Indices indices) {
    return make({op::View{std::move(indices), {}}, {at(x).type.dtype, shape}, {x}});
  }
  NodeId where_inside(const Region& region, NodeId x) {
    const TensorType& type = at(x).type;
    return map(Select, type, {mask(region, type.shape), x, zeros(type)});
  }

  /// A node's elements as an expression of their position.
  std::optional<Index> as_index(NodeId id) const {
    std::optional<Index> index;
    if (const auto* iota = at(id).as<op::Iota>()) index = iota->value;
    if (const auto* fixed = at(id).as<op::Constant>(); fixed != nullptr && is_signed(fixed->value.dtype)) {
      index = fixed->value.as_int();
    }
    return index && is_modest(*index) ? index : std::nullopt;
  }

  template <class Primitive>
  Simpler rule(const Primitive& /*op*/, const Node& /*node*/) {
    return std::nullopt;
  }

  static Simpler rule(const op::Derivative& /*op*/, const Node& node) { return node.operands[0]; }

  Simpler rule(const op::Mask& op, const Node& node) {
    if (!op.region.is_everywhere() && !op.region.is_empty()) return std::nullopt;
    return constant({DType::Bool, op.region.is_empty() ? 0U : 1U}, node.type.shape);
  }

  Simpler rule(const op::Check& op, const Node& node) {
    const auto limit = [&](int64_t value) {
      const Range whole = *range_of(node.type.dtype);  // NOLINT(bugprone-unchecked-optional-access): i32 or i64
      return constant(Scalar::from_int(node.type.dtype, std::clamp(value, whole.low, whole.high)), node.type.shape);
    };
    return map(Min, node.type,
               {map(Max, node.type, {node.operands[0], limit(op.allowed.low)}), limit(op.allowed.high)});
  }

  Simpler rule(const op::Concat& /*op*/, Node& node) {
    std::erase_if(node.operands, [&](NodeId part) { return at(part).type.size() == 0; });
    return node.operands.size() == 1 ? Simpler(node.operands[0]) : std::nullopt;
  }

  Simpler rule(const op::Scan& op, const Node& node) {
    return node.type.shape[op.axis] == 1 ? Simpler(node.operands[0]) : std::nullopt;
  }

  static Simpler rule(const op::Sort& op, const Node& node) {
    return op.piece == 1 ? Simpler(node.operands[0]) : std::nullopt;
  }

  Simpler rule(const op::Reduce& /*op*/, const Node& node) { return trivial_reduction(node); }
  Simpler rule(const op::Contract& /*op*/, const Node& node) { return trivial_reduction(node); }

  /// Of no terms, or of one.
  Simpler trivial_reduction(const Node& node) {
    const Labelled form = labelled(*graph_, node);
    const Shape summed = form.summed(node.type.rank());
    if (std::ranges::any_of(summed, [](int64_t extent) { return extent == 0; })) {
      return constant(identity_of(form.reduction, node.type.dtype), node.type.shape);
    }
    if (element_count(summed) > 1) return std::nullopt;
    if (is_positional(form.reduction)) return zeros(node.type);
    const Indices values = axis_variables(form.extents);
    const auto factor = [&](size_t slot) {
      return view(node.operands[slot], node.type.shape, form.pick(slot, values));
    };
    return node.operands.size() == 1 ? factor(0) : map(Mul, node.type, {factor(0), factor(1)});
  }

  Simpler rule(op::Scatter& op, Node& node) {
    if (at(node.operands[1]).type.size() == 0) return node.operands[0];
    op.indices = substitute(op.indices, fold_positions(node, 2, op.indices, at(node.operands[1]).type.shape));
    return std::nullopt;
  }

  /// Drops the position operands from `first` on that are unused or known. Gives the new value of every variable.
  Indices fold_positions(Node& node, size_t first, const Indices& indices, const Shape& shape) const {
    Indices values = axis_variables(shape);
    std::vector<NodeId> kept(node.operands.begin(), node.operands.begin() + static_cast<int>(first));
    for (size_t slot = first; slot < node.operands.size(); ++slot) {
      std::optional<Range> range;
      for (const Index& index : indices) {
        index.for_each_atom([&](const Atom& atom) { range = atom.id == std::ssize(values) ? atom.range : range; });
      }
      const std::optional<Index> known = as_index(node.operands[slot]);
      if (!range) {
        values.emplace_back();
      } else if (known && known->range().within(range->low, range->high)) {
        values.push_back(*known);
      } else {
        values.push_back(Index::variable(static_cast<int>(shape.size() + kept.size() - first), *range));
        kept.push_back(node.operands[slot]);
      }
    }
    node.operands = kept;
    return values;
  }

  Simpler rule(op::View& op, Node& node) {
    const Shape& shape = node.type.shape;
    if (node.operands.size() > 1) {
      // A position may matter to the region alone, as when it chooses between one element and its padding.
      const Indices values = fold_positions(node, 1, joined(op.indices, op.region.bounds()), shape);
      op = {substitute(op.indices, values), op.region.substitute(values)};
    }
    const Node& source = at(node.operands[0]);
    if (op.region.is_empty() || source.type.size() == 0) return zeros(node.type);
    if (const Simpler direct = view_of_view(op, node)) return direct;
    if (node.operands.size() > 1) return std::nullopt;
    if (source.type.shape == shape && op.indices == axis_variables(shape))
      return where_inside(op.region, node.operands[0]);
    return view_of_generated(op, node);
  }

  Simpler view_of_view(const op::View& outer, Node& node) {
    const Node& source = at(node.operands[0]);
    const auto* inner = source.as<op::View>();
    if (inner == nullptr || source.operands.size() > 1 || is_spread_padding(source, node)) return std::nullopt;
    op::View composed{substitute(inner->indices, outer.indices), inner->region.substitute(outer.indices)};
    composed.region.intersect(outer.region);
    if (!is_simple(composed.indices) || !is_simple(composed.region.bounds())) return std::nullopt;
    node.operands[0] = source.operands[0];
    return make({std::move(composed), node.type, node.operands});
  }

  /// A view of a Constant, a Mask or an Iota is one of those itself.
  Simpler view_of_generated(const op::View& op, const Node& node) {
    const Node& source = at(node.operands[0]);
    const Shape& shape = node.type.shape;
    if (const auto* fixed = source.as<op::Constant>()) return where_inside(op.region, constant(fixed->value, shape));
    if (const auto* inner = source.as<op::Mask>()) {
      Region region = inner->region.substitute(op.indices);
      region.intersect(op.region);
      if (is_simple(region.bounds())) return mask(std::move(region), shape);
    }
    if (const auto* iota = source.as<op::Iota>(); iota != nullptr && op.region.is_everywhere()) {
      const Index value = iota->value.substitute(op.indices);
      if (is_simple({value})) return make({op::Iota{value}, node.type, {}});
    }
    return std::nullopt;
  }

  Simpler rule(const op::Map& op, const Node& node) {
    if (op.op == Select) return select(node);
    std::vector<Scalar> values;
    for (const NodeId operand : node.operands) {
      if (const auto* fixed = at(operand).as<op::Constant>()) values.push_back(fixed->value);
    }
    if (info(op.op).rounding == Rounding::Exact && op.op != Fma) {
      if (values.size() == node.operands.size())
        return constant(evaluate(op.op, node.type.dtype, values), node.type.shape);
      if (const Simpler choice = within_choice(op.op, node)) return choice;
    }
    if (op.op == Cast) return cast(node);
    if (node.operands.size() == 1) return unary(op.op, node);
    if (node.operands.size() != 2) return std::nullopt;
    if (const Simpler folded = index_arithmetic(op.op, node)) return folded;
    return binary(op.op, node);
  }

  Simpler select(const Node& node) {
    const NodeId test = node.operands[0];
    const NodeId chosen = node.operands[1];
    const NodeId otherwise = node.operands[2];
    if (chosen == otherwise || is_constant(at(test), 1)) return chosen;
    if (is_constant(at(test), 0)) return otherwise;
    if (node.type.dtype == DType::Bool && is_constant(at(chosen), 1) && is_constant(at(otherwise), 0)) return test;
    // What a mask leaves out comes last, where the scheduler looks for it.
    const auto* inside = at(test).as<op::Mask>();
    const bool is_backwards =
        at(chosen).is<op::Constant>() && (!at(otherwise).is<op::Constant>() || node.type.dtype == DType::Bool);
    if (inside == nullptr || inside->region.bounds().size() != 1 || !is_backwards) return std::nullopt;
    return map(Select, node.type, {map(Not, at(test).type, {test}), otherwise, chosen});
  }

  /// An operation on constants and one choice between two constants, such as `tril(ones) == 0`, is such a choice too.
  Simpler within_choice(ScalarOp op, const Node& node) {
    const auto is_fixed = [&](NodeId id) { return at(id).is<op::Constant>(); };
    const auto choice = std::ranges::find_if_not(node.operands, is_fixed);
    if (choice == node.operands.end() || !at(*choice).is(Select) ||
        !std::all_of(choice + 1, node.operands.end(), is_fixed))
      return std::nullopt;
    const std::vector<NodeId>& parts = at(*choice).operands;
    if (!at(parts[0]).is<op::Mask>() || !is_fixed(parts[1]) || !is_fixed(parts[2])) return std::nullopt;
    const auto branch = [&](NodeId value) {
      std::vector<NodeId> operands = node.operands;
      operands[choice - node.operands.begin()] = value;
      return map(op, node.type, operands);
    };
    return map(Select, node.type, {parts[0], branch(parts[1]), branch(parts[2])});
  }

  Simpler cast(const Node& node) {
    const NodeId x = node.operands[0];
    const DType from = at(x).type.dtype;
    const DType to = node.type.dtype;
    if (from == to) return x;
    if (at(x).is(Cast) && is_lossless(at(at(x).operands[0]).type.dtype, from))
      return map(Cast, node.type, at(x).operands);
    const std::optional<Index> index = as_index(x);
    if (!index || !index->range().within(INT32_MIN, INT32_MAX)) return std::nullopt;
    if (to == DType::I32 || to == DType::I64) return make({op::Iota{*index}, node.type, {}});
    if (from == DType::I32 || bytes_of(to) == 8) return std::nullopt;
    // A vector holds twice as many i32 as i64.
    return map(Cast, node.type, {make({op::Iota{*index}, {DType::I32, node.type.shape}, {}})});
  }

  Simpler unary(ScalarOp op, const Node& node) {
    const Node& x = at(node.operands[0]);
    if ((op == Neg || op == Not) && x.is(op)) return x.operands[0];
    const auto* inside = x.as<op::Mask>();
    if (op != Not || inside == nullptr || inside->region.bounds().size() != 1) return std::nullopt;
    return mask(Region::where(-inside->region.bounds()[0] - 1), node.type.shape);
  }

  Simpler index_arithmetic(ScalarOp op, const Node& node) {
    const std::optional<Index> a = as_index(node.operands[0]);
    const std::optional<Index> b = as_index(node.operands[1]);
    if (!a || !b) return std::nullopt;
    const bool divides = b->is_constant() && b->constant() > 0;
    if (op == Lt || op == Le || op == Eq) {
      Region region = Region::where(*b - *a - (op == Lt ? 1 : 0));
      if (op == Eq) region.require(*a - *b);
      return mask(std::move(region), node.type.shape);
    }
    std::optional<Index> value;
    if (op == Add) value = *a + *b;
    if (op == Sub) value = *a - *b;
    if (op == Min) value = min(*a, *b);
    if (op == Max) value = max(*a, *b);
    if (op == Mul && b->is_constant()) value = *a * b->constant();
    if (op == Mul && a->is_constant()) value = *b * a->constant();
    if (op == FloorDiv && divides) value = *a / b->constant();
    if (op == FloorMod && divides) value = *a % b->constant();
    if (!value || !is_modest(*value) || !value->range().within(INT32_MIN, INT32_MAX)) return std::nullopt;
    return make({op::Iota{*value}, node.type, {}});
  }

  Simpler binary(ScalarOp op, const Node& node) {
    const NodeId a = node.operands[0];
    const NodeId b = node.operands[1];
    // Adding +0 is not the identity: it turns -0 into +0.
    if ((op == Add && is_constant(at(b), -0.0)) || (op == Sub && is_constant(at(b), 0))) return a;
    if ((op == Add && is_constant(at(a), -0.0)) || (op == Mul && is_constant(at(a), 1))) return b;
    if ((op == Mul || op == Div || op == FloorDiv) && is_constant(at(b), 1)) return a;
    if (op == Div) return divide_by_power_of_two(node);
    if (const auto x = ranges_[a], y = ranges_[b]; x && y && (op == Max || op == Min)) {
      if (x->low >= y->high) return op == Max ? a : b;
      if (y->low >= x->high) return op == Max ? b : a;
    }
    if (op != And || !at(a).is<op::Mask>() || !at(b).is<op::Mask>()) return std::nullopt;
    Region both = at(a).as<op::Mask>()->region;
    both.intersect(at(b).as<op::Mask>()->region);
    return std::ssize(both.bounds()) <= kMostAtoms ? Simpler(mask(std::move(both), node.type.shape)) : std::nullopt;
  }

  Simpler divide_by_power_of_two(const Node& node) {
    const auto* divisor = at(node.operands[1]).as<op::Constant>();
    int exponent = 0;
    if (divisor == nullptr || std::frexp(divisor->value.as_double(), &exponent) != 0.5) return std::nullopt;
    const Scalar inverse = Scalar::from_double(node.type.dtype, 1 / divisor->value.as_double());
    if (inverse.as_double() * divisor->value.as_double() != 1) return std::nullopt;
    return map(Mul, node.type, {node.operands[0], constant(inverse, node.type.shape)});
  }

  Graph* graph_ = nullptr;
  std::vector<std::optional<Range>> ranges_;
  std::unordered_multimap<uint64_t, NodeId> known_;
};

}  // namespace

Computation simplify(const Computation& computation) {
  Simplifier simplifier;
  return rewrite(computation,
                 [&](Graph& graph, Node node, NodeId) { return simplifier.visit(graph, std::move(node)); });
}

}  // namespace tjit
