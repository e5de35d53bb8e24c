#include "core/reference/slack.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/graph/computation.hpp"
#include "core/reference/element_slack.hpp"
#include "core/reference/primitives.hpp"
#include "core/support/overloaded.hpp"

namespace tjit {
namespace {

using Doubles = std::vector<double>;
using Operands = std::vector<const Expectation*>;

bool is_exact(const Expectation* operand) {
  return std::ranges::all_of(operand->slack, [](double slack) { return slack <= kEitherSign; });
}

/// Works out one node's slack from its operands'.
class NodeSlack {
 public:
  NodeSlack(const Node& node, const HostTensor& value, Operands operands, const ProductFreedom& freedom)
      : node_(node), value_(value), operands_(std::move(operands)), freedom_(freedom) {}

  Doubles compute() const {
    return std::visit(
        Overloaded{
            [&](const op::Map& map) { return of_map(map.op); },
            [&](const op::View&) { return of_view(); },
            [&](const op::Concat&) { return of_move(operands_.size()); },
            [&](const op::Scatter& scatter) { return scatter.adds ? of_sum(2) : of_move(2); },
            [&](const op::Reduce& reduce) { return of_reduction(reduce.reduction); },
            [&](const op::Scan& scan) { return of_reduction(scan.reduction); },
            [&](const op::Contract& product) { return is_blend(product.reduction) ? of_blend() : of_sum(2); },
            [&](const op::Derivative&) { return operands_[0]->slack; },
            [&](const op::AllReduce&) { return operands_[0]->slack; },
            [&](const auto&) { return all_or_nothing(); },
        },
        node_.op);
  }

 private:
  Doubles everywhere(double slack) const { return Doubles(value_.type().size(), slack); }
  bool is_exact_from(size_t first) const { return std::all_of(operands_.begin() + first, operands_.end(), is_exact); }
  Doubles all_or_nothing() const { return everywhere(is_exact_from(0) ? 0 : kUnknown); }

  /// Applies a primitive in f64 to `measure(value, slack)` of the first operands, or to the values themselves of the
  /// very first `plain` ones. The others are positions.
  Doubles apply(const Op& op, size_t measured, const std::function<double(double, double)>& measure,
                size_t plain = 0) const {
    Graph graph;
    std::vector<HostTensor> tensors;
    std::vector<NodeId> parameters;
    for (const Expectation* operand : operands_) {
      HostTensor tensor = operand->value;
      if (tensors.size() < measured) {
        tensor = HostTensor({DType::F64, tensor.type().shape});
        auto* elements = reinterpret_cast<double*>(tensor.mutable_data());
        for (int64_t i = 0; i < std::ssize(operand->slack); ++i) {
          const double value = operand->value.at(i).as_double();
          elements[i] = tensors.size() < plain ? value : measure(value, operand->slack[i]);
        }
      }
      parameters.push_back(graph.parameter(static_cast<int>(tensors.size()), tensor.type()));
      tensors.push_back(tensor);
    }
    const HostTensor result = evaluate_primitive(graph, {op, {DType::F64, node_.type.shape}, parameters}, tensors);
    const auto* elements = reinterpret_cast<const double*>(result.data());
    return {elements, elements + result.type().size()};
  }

  Doubles of_map(ScalarOp op) const {
    const Precision precision(node_.type.dtype);
    Doubles slack = everywhere(0);
    Point point{.arity = operands_.size()};
    for (int64_t i = 0; i < std::ssize(slack); ++i) {
      for (size_t operand = 0; operand < point.arity; ++operand) {
        point.values[operand] = operands_[operand]->value.at(i);
        point.slack[operand] = operands_[operand]->slack[i];
      }
      slack[i] = slack_of_element(op, value_.at(i), point, precision);
    }
    return slack;
  }

  Doubles moved_slack(size_t moved) const {
    const bool has_none = std::ranges::all_of(operands_, [](const Expectation* operand) {
      return std::ranges::count(operand->slack, 0) == std::ssize(operand->slack);
    });
    return has_none ? everywhere(0) : apply(node_.op, moved, [](double, double slack) { return slack; });
  }

  /// Of a primitive that only moves the elements of its first operands. The others are positions.
  Doubles of_move(size_t moved) const { return is_exact_from(moved) ? moved_slack(moved) : everywhere(kUnknown); }

  /// An element gathered from a position that is in doubt could be any.
  Doubles of_view() const {
    Doubles slack = moved_slack(1);
    for (const Expectation* positions : std::span(operands_).subspan(1)) {
      for (size_t i = 0; i < slack.size(); ++i) slack[i] = positions->slack[i] > 0 ? kUnknown : slack[i];
    }
    return slack;
  }

  /// A position is certain if no other element comes within reach of the winner.
  Doubles of_winner(Reduction reduction) const {
    const auto& [terms, term_slack] = *operands_[0];
    const int axis = node_.as<op::Reduce>()->axes[0];
    const int64_t extent = terms.type().shape[axis];
    const int64_t stride = strides_of(terms.type().shape)[axis];
    Doubles slack = everywhere(0);
    for (int64_t i = 0; i < std::ssize(slack); ++i) {
      const int64_t first = i / stride * stride * extent + i % stride;
      const int64_t winner = first + value_.at(i).as_int() * stride;
      for (int64_t rival = first; rival < first + extent * stride; rival += stride) {
        const double reach = term_slack[winner] + term_slack[rival];
        const double lead = terms.at(winner).as_double() - terms.at(rival).as_double();
        const bool is_close = (reduction == Reduction::ArgMax ? lead : -lead) <= reach;
        if (reach == kUnknown || (rival != winner && reach > 2 * kEitherSign && is_close)) slack[i] = kUnknown;
      }
    }
    return slack;
  }

  Doubles of_reduction(Reduction reduction) const {
    if (is_positional(reduction)) return of_winner(reduction);
    if (!is_float(node_.type.dtype)) return all_or_nothing();
    if (reduction == Reduction::Sum) return of_sum(operands_.size());
    if (reduction == Reduction::Prod) return of_product();
    const op::Reduce greatest{Reduction::Max, node_.as<op::Reduce>()->axes};
    Doubles slack = apply(greatest, 1, [](double, double own) { return own; });
    for (int64_t i = 0; i < std::ssize(slack); ++i) {
      const double value = value_.at(i).as_double();
      if (value == 0) slack[i] = std::max(slack[i], kEitherSign);
      if (!std::isfinite(value) && slack[i] != kUnknown) slack[i] = 0;
    }
    return slack;
  }

  /// The greatest power of two that divides every finite element.
  static double grain_of(const HostTensor& tensor) {
    double grain = 1;
    for (int64_t i = 0, size = tensor.type().size(); i < size; ++i) {
      const double value = tensor.at(i).as_double();
      while (std::isfinite(value) && value / grain != std::floor(value / grain)) grain /= 2;
    }
    return grain;
  }

  /// What rounding its factors may cost a product, as a share of its terms' magnitudes.
  double factor_drift() const {
    constexpr double kTf32Epsilon = 0x1p-10;
    if (!node_.is<op::Contract>() || node_.type.dtype != DType::F32) return 0;
    const bool may_narrow =
        is_half(freedom_.working_type) && (!is_exact_from(0) || is_blend(node_.as<op::Contract>()->reduction));
    return (freedom_.allows_tf32 ? 2 * kTf32Epsilon : 0) + (may_narrow ? Precision(freedom_.working_type).epsilon : 0);
  }

  /// Of each sum, as a share of its terms' magnitudes. A scatter may add many updates one after another, and if they
  /// are equal, the roundings all lean the same way.
  Doubles drifts(size_t terms, const Precision& precision) const {
    constexpr double kMostInTurn = 65'536;
    if (!node_.is<op::Scatter>()) return everywhere(precision.drift());
    Doubles shares = apply(node_.op, terms, [](double, double) { return 1; });
    std::ranges::transform(shares, shares.begin(), [&](double count) {
      return std::max(precision.drift(), std::min(count, kMostInTurn) * precision.epsilon / 4);
    });
    return shares;
  }

  /// Of a sum whose terms come from the first `terms` operands. The others are positions.
  Doubles of_sum(size_t terms) const {
    if (!is_float(node_.type.dtype)) return all_or_nothing();
    if (!is_exact_from(terms)) return everywhere(kUnknown);
    const Precision precision(node_.type.dtype);
    const auto finite = [](double value) { return std::isfinite(value) ? std::abs(value) : 0; };
    const Doubles magnitude = apply(node_.op, terms, [&](double value, double) { return finite(value); });
    const bool has_exact_terms = is_exact_from(0);
    const Doubles widened =
        has_exact_terms ? magnitude
                        : apply(node_.op, terms, [&](double value, double slack) { return finite(value) + slack; });
    const Doubles drift = drifts(terms, precision);
    const double narrowing = factor_drift();
    double grain = 1;
    for (size_t term = 0; term < terms; ++term) grain *= grain_of(operands_[term]->value);

    Doubles slack = everywhere(kUnknown);
    for (int64_t i = 0; i < std::ssize(slack); ++i) {
      const double value = value_.at(i).as_double();
      if (!(widened[i] < precision.largest / 2)) continue;
      if (!std::isfinite(value)) {
        // An infinity times a factor whose sign is in doubt could be anything.
        if (has_exact_terms || !node_.is<op::Contract>()) slack[i] = 0;
      } else if (has_exact_terms && narrowing == 0 && grain >= precision.smallest &&
                 magnitude[i] * precision.epsilon < grain) {
        slack[i] = value == 0 ? kEitherSign : 0;  // Every partial sum is exact, in whatever order.
      } else {
        const double underflow = precision.smallest * static_cast<double>(operands_[0]->slack.size());
        slack[i] = widened[i] - magnitude[i] + (drift[i] + narrowing) * widened[i] + underflow;
      }
    }
    return slack;
  }

  /// Scores that are off by d change each weight by a factor of at most exp(2 d).
  Doubles of_blend() const {
    const double doubt = std::ranges::max(operands_[0]->slack);
    const double share = std::expm1(2 * doubt) + Precision(node_.type.dtype).drift() + factor_drift();
    Doubles slack = apply(
        node_.op, 2, [&](double value, double own) { return own + share * (std::abs(value) + own); }, 1);
    for (double& each : slack) each = std::isfinite(each) ? each : kUnknown;
    return slack;
  }

  Doubles of_product() const {
    const Precision precision(node_.type.dtype);
    const auto product = [&](const std::function<double(double, double)>& measure) {
      return apply(node_.op, operands_.size(),
                   [&](double value, double slack) { return measure(std::abs(value), slack); });
    };
    const Doubles widened =
        product([&](double size, double slack) { return (size + slack) * (1 + 2 * precision.epsilon); });
    // In some order the factors that are too large, or too small, come first.
    const Doubles most = product([](double size, double slack) { return std::max(size + slack, 1.0); });
    const Doubles least = product([](double size, double) { return size == 0 ? 1 : std::min(size, 1.0); });

    Doubles slack = everywhere(kUnknown);
    for (int64_t i = 0; i < std::ssize(slack); ++i) {
      if (most[i] < precision.largest / 2 && least[i] * precision.epsilon > precision.smallest) {
        slack[i] = widened[i] - std::abs(value_.at(i).as_double()) + precision.ulp(widened[i]);
      }
    }
    return slack;
  }

  const Node& node_;
  const HostTensor& value_;
  Operands operands_;
  const ProductFreedom& freedom_;
};

Expectation expect_node(const Graph& graph, const Node& node, const Operands& operands, const ProductFreedom& freedom) {
  std::vector<HostTensor> values;
  for (const Expectation* operand : operands) values.push_back(operand->value);
  const HostTensor value = node.is<op::Derivative>() ? values[0] : evaluate_primitive(graph, node, values);
  return {value, NodeSlack(node, value, operands, freedom).compute()};
}

/// A Contract with an estimate is that estimate wherever it is finite.
Expectation expect_estimated(const Graph& graph, const Node& node, const Operands& operands,
                             const ProductFreedom& freedom) {
  const Expectation& estimate = *operands[2];
  std::optional<Expectation> sum;
  Expectation result{copy_of(estimate.value), estimate.slack};
  for (int64_t i = 0; i < std::ssize(result.slack); ++i) {
    if (std::isfinite(estimate.value.at(i).as_double())) continue;
    if (!sum) sum = expect_node(graph, node, {operands[0], operands[1]}, freedom);
    result.value.set(i, sum->value.at(i));
    result.slack[i] = std::max(result.slack[i], sum->slack[i]);
  }
  return result;
}

}  // namespace

std::vector<Expectation> expect_nodes(const Graph& graph, std::span<const NodeId> roots,
                                      const std::function<Expectation(int variable)>& read,
                                      const ProductFreedom& freedom) {
  std::vector<int> uses = count_uses({graph, {roots.begin(), roots.end()}});
  std::vector<Expectation> all(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (uses[id] == 0) continue;
    const Node& node = graph[id];
    if (const auto* parameter = node.as<op::Parameter>()) {
      all[id] = read(parameter->variable);
      continue;
    }
    Operands operands;
    for (const NodeId operand : node.operands) operands.push_back(&all[operand]);
    all[id] = has_estimate(node) ? expect_estimated(graph, node, operands, freedom)
                                 : expect_node(graph, node, operands, freedom);
    for (const NodeId operand : node.operands) {
      if (--uses[operand] == 0) all[operand] = {};
    }
  }
  std::vector<Expectation> results;
  for (const NodeId root : roots) results.push_back(all[root]);
  return results;
}

}  // namespace tjit
