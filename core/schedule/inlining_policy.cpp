#include "core/schedule/inlining_policy.hpp"

#include <algorithm>

#include "core/graph/simplify.hpp"
#include "core/schedule/restructure.hpp"

namespace tjit {
namespace {

/// These bound a stage, so that compile time grows in step with the graph.
constexpr size_t kMostValues = 192;
constexpr int64_t kMostAtoms = 48;
/// Work that is the same for every element is done once a tile, where this much is unnoticeable.
constexpr int kUniformCost = 48;

bool uses_axis(const Request& request, int axis) {
  return std::ranges::any_of(request.indices, [&](const Index& index) { return index.uses(axis); });
}

double evaluations(const Request& request) {
  return request.stage->points(request.is_in_loop ? ~tile::AxisSet{0} : ~request.stage->serial_axes());
}

bool varies_in_loop(const Request& request) {
  bool varies = false;
  for (const Index& index : request.indices)
    index.for_each_atom([&](const Atom& atom) { varies |= request.stage->is_serial(atom.id); });
  return varies;
}

/// How many of the evaluations are one and the same, because they differ only along tiny axes, which are unrolled.
double shared_by_unrolling(const Request& request) {
  int64_t copies = 1;
  for (int axis = 0; axis < request.stage->parallel; ++axis) {
    const int64_t extent = request.stage->axes[axis].extent;
    if (extent <= kTinyExtent && copies * extent <= kTinyExtent && !uses_axis(request, axis)) copies *= extent;
  }
  return static_cast<double>(copies);
}

/// The elements that the stages would compute in all, were the node inlined.
double total_evaluations(const std::vector<Request>& requests, InlineCost cost, const Target& target) {
  double total = 0;
  for (const Request& request : requests) {
    if (cost.ends_reduction) {
      total += evaluations(request);
    } else if (cost.operations > kUniformCost || !std::ranges::all_of(request.indices, &Index::is_constant)) {
      // A GPU's thread computes what is the same all along its loop once.
      const bool is_hoisted = target.is_simt() && !varies_in_loop(request);
      const double points = is_hoisted ? request.stage->points(~request.stage->serial_axes()) : evaluations(request);
      total += points / shared_by_unrolling(request);
    }
  }
  return total;
}

bool is_tangled(const Request& request) {
  return std::ranges::any_of(request.indices, [](const Index& index) { return index.complexity() > kMostAtoms; });
}

/// Whether a long scatter has no axis along which it writes whole vectors.
bool is_scattered_singly(const Request& request) {
  constexpr double kLong = 1024;
  const tile::Stage& stage = *request.stage;
  if (stage.kind != tile::Stage::Kind::Scatter || stage.parallel == stage.rank() || stage.points() < kLong)
    return false;
  const int last = stage.stores[0].indices.back().as_variable();
  return last < 0 || last >= stage.parallel || stage.axes[last].extent <= kTinyExtent;
}

/// Whether splitting the stage's axes can make the index affine.
bool can_be_affine(const Index& index) {
  bool can = true;
  index.for_each_atom([&](const Atom& atom) {
    if (atom.kind == Atom::Kind::Variable) {
      can &= atom.id < tile::kFirstDynamic;
    } else {
      const bool divides = atom.kind == Atom::Kind::Quotient || atom.kind == Atom::Kind::Remainder;
      can &= divides && atom.left.complexity() <= 2 && atom.left.terms().size() == 1 && atom.left.constant() == 0 &&
             atom.left.terms()[0].factor == 1 && (atom.left.range().high + 1) % atom.right.constant() == 0;
    }
  });
  return can;
}

bool has_same_loops(const Graph& graph, const Node& a, const Node& b) {
  const Labelled first = labelled(graph, a);
  const Labelled second = labelled(graph, b);
  return !is_blend(first.reduction) && !is_blend(second.reduction) && a.type.rank() == b.type.rank() &&
         first.extents == second.extents && first.labels == second.labels;
}

}  // namespace

Verdict judge_elementwise(const Graph& graph, const Node& node, InlineCost cost, const std::vector<Request>& requests,
                          const Target& target) {
  if (std::ranges::any_of(requests, is_tangled)) return {false, "its users' index arithmetic has grown too long"};
  const auto is_full = [&](size_t limit) {
    return std::ranges::any_of(requests, [&](const Request& request) { return request.stage->values.size() > limit; });
  };
  const bool widens_index =
      node.is(ScalarOp::Cast) && node.type.dtype == DType::I64 && graph.dtype(node.operands[0]) == DType::I32;
  const bool is_free = node.is<op::View>() || is_free_cast(graph, node) || widens_index;
  if (is_full(is_free ? 4 * kMostValues : kMostValues)) return {false, "the kernel that uses it is full"};
  const auto is_read_often = [&](const Request& request) {
    return request.is_in_loop && evaluations(request) >= kReadsToStorePadding * static_cast<double>(node.type.size());
  };
  if (!target.is_simt() && node.is<op::View>() && !node.as<op::View>()->region.is_everywhere() &&
      std::ranges::any_of(requests, is_read_often)) {
    return {false, "storing its padding once is cheaper than testing for it at each read"};
  }
  if (is_free) return {true, "it only changes how elements are read"};

  if (!target.is_simt() && cost.operations > kStoreCost && std::ranges::any_of(requests, is_scattered_singly)) {
    return {false, "the scatter that uses it takes one element at a time, and it is quicker in vectors"};
  }

  const auto picks_column = [](const Request& request) { return request.indices.back().is_constant(); };
  if (cost.gathers_rows && node.type.rank() > 2 && requests.size() > 2 && std::ranges::all_of(requests, picks_column)) {
    return {false, "it gathers whole rows, which its user would take one element at a time"};
  }

  const double repeats = total_evaluations(requests, cost, target) / static_cast<double>(node.type.size()) - 1;
  if (cost.ends_reduction && (requests.size() > 1 || repeats > 0)) {
    return {false, "it comes from a reduction and is read more than once"};
  }
  if (repeats <= 0) return {true, "each element is needed once"};
  if (repeats * cost.operations <= kStoreCost) return {true, "it is cheaper to recompute than to store"};
  return {false, "it is read too often to recompute"};
}

Verdict judge_reduction(const Graph& graph, const Node& node, const std::vector<Request>& requests,
                        const Node* resident) {
  const Request& request = requests[0];
  const tile::Stage::Kind kind = request.stage->kind;
  if (requests.size() > 1 || evaluations(request) > static_cast<double>(node.type.size())) {
    return {false, "it is a reduction that is read more than once"};
  }
  if (request.is_in_loop || kind == tile::Stage::Kind::Scan || kind == tile::Stage::Kind::Scatter) {
    return {false, "it is a reduction that feeds another loop"};
  }
  if (!std::ranges::all_of(request.indices, can_be_affine) ||
      !Region::inside(request.indices, node.type.shape).is_everywhere()) {
    return {false, "it is a reduction that is read out of order"};
  }
  const auto is_accumulator = [](const tile::Value& value) { return value.is(tile::Value::Kind::Accumulate); };
  // Each needs registers of its own, and a product's take a whole tile of them.
  constexpr int kMostProducts = 2;
  constexpr int kMostReductions = 4;
  const auto residents = std::ranges::count_if(request.stage->values, is_accumulator);
  if (resident != nullptr && (!has_same_loops(graph, node, *resident) ||
                              residents >= (node.is<op::Contract>() ? kMostProducts : kMostReductions))) {
    return {false, "its user already holds another reduction"};
  }
  return {true, "its one user runs as the end of the reduction"};
}

}  // namespace tjit
