#include "core/schedule/build_stages.hpp"

#include <algorithm>
#include <deque>

#include "core/graph/computation.hpp"
#include "core/schedule/gpu/restructure.hpp"
#include "core/schedule/library_operands.hpp"
#include "core/schedule/scatter_axes.hpp"
#include "core/schedule/stage_copy.hpp"
#include "core/schedule/stage_values.hpp"
#include "core/support/backwards.hpp"
#include "core/support/overloaded.hpp"

namespace tjit {
namespace {

using namespace tile;
using Kind = Value::Kind;

class StageBuilder {
 public:
  StageBuilder(const Graph& graph, const Job& job, const ScheduleOptions& options, Tensors& tensors)
      : graph_(graph), options_(options), tensors_(tensors), values_(graph), nodes_(graph.size()), uses_(graph.size()) {
    for (const Job::Result& result : job.results) {
      if (graph.type(result.node).size() == 0) continue;
      nodes_[result.node].destinations.push_back(result.buffer);
      ++uses_[result.node];
    }
    std::vector<bool> is_given(graph.size());
    for (NodeId id = graph.size(); id-- > 0;) {
      if (uses_[id] == 0) continue;
      if (const auto given = job.given.find(id); given != job.given.end()) {
        is_given[id] = nodes_[id].is_given = true;
        nodes_[id].home = add_tensor({graph.type(id), given->second.buffer, given->second.is_fixed});
      } else {
        for (const NodeId operand : graph[id].operands) ++uses_[operand];
      }
    }
    costs_ = inline_costs(graph, uses_, is_given);
  }

  Stages build() {
    Stages result;
    for (NodeId id = graph_.size(); id-- > 0;) {
      if (uses_[id] == 0) continue;
      const std::string_view reason = visit(id);
      if (!reason.empty()) result.decisions.push_back({id, nodes_[id].home, reason});
      values_.forget(id);
    }
    for (std::variant<Stage, Call>& step : backwards(reversed_steps_)) {
      std::visit(
          Overloaded{[&](const Stage& stage) { result.steps.emplace_back(Kernel{.stages = {compacted(stage)}}); },
                     [&](Call& call) { result.steps.emplace_back(std::move(call)); }},
          step);
    }
    return result;
  }

 private:
  struct NodeState {
    std::vector<int> destinations;  ///< The buffers that it is a result for.
    TensorId home = -1;             ///< Set ahead of the node's turn if it must be stored.
    bool is_given = false;
  };

  TensorId add_tensor(Tensor tensor) {
    tensors_.push_back(std::move(tensor));
    return static_cast<TensorId>(tensors_.size()) - 1;
  }

  TensorId home_of(NodeId id) {
    if (nodes_[id].home < 0) nodes_[id].home = add_tensor({graph_.type(id)});
    return nodes_[id].home;
  }

  /// Whether the node may be computed straight into its one user's tensor.
  bool is_private(NodeId id) const { return uses_[id] == 1 && !nodes_[id].is_given; }

  /// Settles a node, and says why if there was anything to decide.
  std::string_view visit(NodeId id) {
    const Node& node = graph_[id];
    NodeState& state = nodes_[id];
    for (const int buffer : state.destinations) {
      if (state.home >= 0 && (state.is_given || tensors_[state.home].buffer >= 0)) {
        copy_into(add_tensor({node.type, buffer}), id);
      } else {
        tensors_[home_of(id)].buffer = buffer;
      }
    }
    if (options_.pinned.contains(id)) tensors_[home_of(id)].is_pinned = true;
    if (!state.is_given && state.home < 0) {
      if (values_.requests_for(id).empty()) return {};
      const Verdict verdict = judge(id);
      if (verdict.is_inlined) {
        for (const Request& request : values_.requests_for(id)) values_.compute(id, request);
      } else {
        store(id);
      }
      return verdict.reason;
    }
    store(id);
    if (state.is_given) return {};
    return state.destinations.empty() ? "its user needs it in memory" : "it is a result";
  }

  Verdict judge(NodeId id) const {
    const Node& node = graph_[id];
    const std::vector<Request>& requests = values_.requests_for(id);
    if (node.operands.empty()) return {true, "it depends on nothing but its position"};
    if (!options_.fuses && !node.is<op::View>()) return {false, "fusion is off"};
    if (as_library_product(id)) return {false, "the matrix library computes it"};
    if (node.is<op::Map>() || node.is<op::View>())
      return judge_elementwise(graph_, node, costs_[id], requests, options_.target);
    if (!is_labelled(node)) return {false, "its elements cannot be computed one at a time"};
    return judge_reduction(graph_, node, requests, values_.first_reduction_in(*requests[0].stage));
  }

  std::optional<LibraryProduct> as_library_product(NodeId id) const {
    return library_product(graph_, id,
                           [&](NodeId inner) { return is_private(inner) && !options_.pinned.contains(inner); });
  }

  Stage& add_stage(const Shape& shape, NodeId id) {
    auto& stage = std::get<Stage>(reversed_steps_.emplace_back(Stage{.nodes = {id}}));
    for (const int64_t extent : shape) stage.axes.push_back({extent});
    stage.parallel = stage.rank();
    return stage;
  }

  /// A stage whose serial axes are those of `shape` that are not `independent`. Gives each axis's variable too.
  std::pair<Stage&, Indices> add_serial_stage(Stage::Kind kind, const Shape& shape,
                                              const std::vector<bool>& independent, NodeId id) {
    Stage& stage = add_stage(shape, id);
    stage.kind = kind;
    stage.parallel = static_cast<int>(std::ranges::count(independent, true));
    Indices variables;
    int parallel = 0;
    int serial = stage.parallel;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int position = independent[axis] ? parallel++ : serial++;
      stage.axes[position].extent = shape[axis];
      variables.push_back(Index::variable(position, shape[axis]));
    }
    return {stage, variables};
  }

  /// A stage that puts a node in a tensor, moved by `start` along `axis`.
  void copy_into(TensorId tensor, NodeId id, int axis = 0, int64_t start = 0) {
    Stage& stage = add_stage(graph_.shape(id), id);
    Indices indices = stage.variables();
    if (start != 0) indices[axis] = indices[axis] + start;
    stage.stores.push_back({tensor, indices, values_.request(id, stage, stage.variables(), false)});
  }

  /// Whether the node is a result that only reshapes its operand, which can then be computed in the result's buffer.
  bool is_reshaped_result(NodeId id) const {
    const Tensor& home = tensors_[nodes_[id].home];
    return is_private(id) && home.buffer >= 0 && !home.is_patched && is_reshape(graph_, graph_[id]) &&
           is_private(graph_[id].operands[0]);
  }

  /// Gives the node a tensor, for its requests to load, and the steps that fill it.
  void store(NodeId id) {
    const Node& node = graph_[id];
    const TensorId tensor = home_of(id);
    if (is_reshaped_result(id)) {
      nodes_[node.operands[0]].home = add_tensor({graph_.type(node.operands[0]), tensors_[tensor].buffer});
      return;
    }
    values_.load(id, tensor);
    if (nodes_[id].is_given) return;
    if (node.is<op::Concat>()) return store_concat(node, tensor);
    if (node.is<op::Scan>()) return store_scan(id, tensor);
    if (node.is<op::Scatter>()) return store_scatter(id, tensor);
    if (const auto product = as_library_product(id)) return store_library_product(id, *product, tensor);
    if (node.is<op::Sort>() || node.is<op::AllReduce>()) {
      reversed_steps_.emplace_back(Call{node.op, {{home_of(node.operands[0])}}, tensor, 0, id});
      return;
    }
    Stage& stage = add_stage(node.type.shape, id);
    stage.stores.push_back({tensor, stage.variables(), append(stage, {})});
    values_.compute(id, {&stage, 0, stage.variables(), false});
  }

  void store_concat(const Node& node, TensorId tensor) {
    tensors_[tensor].is_patched = true;
    const int axis = node.as<op::Concat>()->axis;
    int64_t start = node.type.shape[axis];
    std::vector<NodeId> parts(node.operands.begin(), node.operands.end());
    while (!parts.empty()) {
      const NodeId part = parts.back();
      parts.pop_back();
      // A tensor that grows part by part is filled once, not copied at each addition.
      if (const auto* inner = graph_[part].as<op::Concat>();
          inner != nullptr && inner->axis == axis && is_private(part)) {
        std::ranges::copy(graph_[part].operands, std::back_inserter(parts));
      } else {
        copy_into(tensor, part, axis, start -= graph_.shape(part)[axis]);
      }
    }
  }

  void store_scan(NodeId id, TensorId tensor) {
    const Node& node = graph_[id];
    const auto [reduction, axis, piece] = *node.as<op::Scan>();
    const int64_t extent = node.type.shape[axis];
    if (piece == 0) return store_scan_pieces(id, tensor, 0, 1, extent);
    tensors_[tensor].is_patched = true;
    if (extent % piece != 0) store_scan_pieces(id, tensor, extent / piece, 1, extent % piece);
    store_scan_pieces(id, tensor, 0, extent / piece, piece);
  }

  /// A stage that scans `count` pieces of this length, from piece `first` on.
  void store_scan_pieces(NodeId id, TensorId tensor, int64_t first, int64_t count, int64_t length) {
    // A longer running total would drift, so it is carried in f64.
    constexpr int64_t kLongestInF32 = 256;
    const Node& node = graph_[id];
    const auto [reduction, axis, piece] = *node.as<op::Scan>();
    Shape shape = node.type.shape;
    shape[axis] = count;
    shape.push_back(length);
    std::vector<bool> independent(shape.size(), true);
    independent.back() = false;
    auto [stage, of_piece] = add_serial_stage(Stage::Kind::Scan, shape, independent, id);
    of_piece[axis] = of_piece[axis] + first;
    Indices indices(of_piece.begin(), of_piece.end() - 1);
    indices[axis] = of_piece[axis] * piece + of_piece.back();
    of_piece.pop_back();

    const DType dtype = node.type.dtype;
    const DType carried = dtype == DType::F32 && node.type.shape[axis] > kLongestInF32 ? DType::F64 : dtype;
    const auto widened = [&, &own = stage](NodeId operand, const Indices& at, bool is_in_loop) {
      return append(own, map_value(ScalarOp::Cast, carried, {values_.request(operand, own, at, is_in_loop)}));
    };
    const ValueId term = widened(node.operands[0], indices, true);
    ValueId running =
        append(stage, {.kind = Kind::Accumulate, .dtype = carried, .operands = {term}, .reduction = reduction});
    if (piece != 0) {
      const ValueId start = widened(node.operands[1], of_piece, false);
      running = append(stage, map_value(combiner_of(reduction), carried, {start, running}));
    }
    stage.stores.push_back({tensor, indices, append(stage, map_value(ScalarOp::Cast, dtype, {running}))});
  }

  void store_scatter(NodeId id, TensorId tensor) {
    const Node& node = graph_[id];
    tensors_[tensor].is_patched = true;
    const auto& [indices, adds, is_partitioned] = *node.as<op::Scatter>();
    const NodeId updates = node.operands[1];
    const auto [stage, variables] =
        add_serial_stage(Stage::Kind::Scatter, graph_.shape(updates), independent_axes(graph_, node), id);
    const Request whole{&stage, 0, variables, true};
    Store store{tensor, {}, values_.request(updates, stage, variables, true), adds};
    for (const Index& index : indices) store.indices.push_back(values_.resolve(index, node, 2, whole, false));
    if (is_partitioned) store.region = Region::inside(store.indices, node.type.shape);
    stage.stores.push_back(std::move(store));
    if (is_private(node.operands[0])) {
      nodes_[node.operands[0]].home = tensor;
    } else {
      copy_into(tensor, node.operands[0]);
    }
  }

  void store_library_product(NodeId result, const LibraryProduct& product, TensorId tensor) {
    const Node& node = graph_[product.product];
    Call call{node.op, {}, tensor, graph_.shape(node.operands[0]).back(), result};
    for (const auto& [source, position] :
         library_operands(graph_, node, [&](NodeId id) { return nodes_[id].is_given; }))
      call.operands.push_back({home_of(source), position});
    if (product.bias) call.operands.push_back({home_of(*product.bias)});
    reversed_steps_.emplace_back(std::move(call));
  }

  const Graph& graph_;
  const ScheduleOptions& options_;
  Tensors& tensors_;
  StageValues values_;
  std::vector<NodeState> nodes_;
  std::vector<int> uses_;
  std::vector<InlineCost> costs_;
  std::deque<std::variant<Stage, Call>> reversed_steps_;
};

}  // namespace

Stages build_stages(const Graph& graph, const Job& job, const ScheduleOptions& options, Tensors& tensors) {
  return StageBuilder(graph, job, options, tensors).build();
}

}  // namespace tjit
