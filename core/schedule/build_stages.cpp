#include "core/schedule/build_stages.hpp"

#include <algorithm>
#include <deque>
#include <span>

#include "core/graph/computation.hpp"
#include "core/schedule/gpu/restructure.hpp"
#include "core/schedule/inlining_policy.hpp"
#include "core/schedule/scatter_axes.hpp"
#include "core/schedule/stage_copy.hpp"
#include "core/support/backwards.hpp"
#include "core/support/overloaded.hpp"

namespace tjit {
namespace {

using namespace tile;
using Kind = Value::Kind;

Value constant_value(Scalar constant) {
  return {.kind = Kind::Constant, .dtype = constant.dtype, .constant = constant};
}

Value map_value(ScalarOp op, DType dtype, std::vector<ValueId> operands) {
  return {.kind = Kind::Map, .dtype = dtype, .operands = std::move(operands), .op = op};
}

ValueId append(Stage& stage, Value value) {
  stage.values.push_back(std::move(value));
  return static_cast<ValueId>(stage.values.size()) - 1;
}

/// The estimate where it is finite, and elsewhere the sum.
Value unless_finite(Stage& stage, ValueId estimate, Value sum) {
  const DType dtype = sum.dtype;
  const ValueId size = append(stage, map_value(ScalarOp::Abs, dtype, {estimate}));
  const ValueId infinity = append(stage, constant_value(Scalar::highest(dtype)));
  const ValueId is_finite = append(stage, map_value(ScalarOp::Lt, DType::Bool, {size, infinity}));
  sum.operands.push_back(is_finite);
  return map_value(ScalarOp::Select, dtype, {is_finite, estimate, append(stage, std::move(sum))});
}

/// Whether a library can read a stack of matrices at these positions.
bool is_strided_matrix(const Index& position, const Shape& shape) {
  const int64_t row = position.factor_of(1);
  const int64_t column = position.factor_of(2);
  return position.is_affine() && position.factor_of(0) >= 0 &&
         ((column == 1 && row >= shape[2]) || (row == 1 && column >= shape[1]));
}

class StageBuilder {
 public:
  StageBuilder(const Graph& graph, const Job& job, const ScheduleOptions& options, Tensors& tensors)
      : graph_(graph), options_(options), tensors_(tensors), nodes_(graph.size()), uses_(graph.size()) {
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
      nodes_[id].requests = {};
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
    std::vector<Request> requests;
    std::vector<int> destinations;
    TensorId home = -1;  ///< Set ahead of the node's turn if it must be stored.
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
      if (state.requests.empty()) return {};
      const Verdict verdict = judge(id);
      if (verdict.is_inlined) {
        for (const Request& request : state.requests) compute(id, request);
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
    const std::vector<Request>& requests = nodes_[id].requests;
    if (node.operands.empty()) return {true, "it depends on nothing but its position"};
    if (!options_.fuses && !node.is<op::View>()) return {false, "fusion is off"};
    if (as_library_product(id)) return {false, "the matrix library computes it"};
    if (node.is<op::Map>() || node.is<op::View>())
      return judge_elementwise(graph_, node, costs_[id], requests, options_.target);
    if (!is_labelled(node)) return {false, "its elements cannot be computed one at a time"};

    const auto resident = residents_.find(requests[0].stage);
    return judge_reduction(graph_, node, requests, resident == residents_.end() ? nullptr : resident->second);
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

  ValueId request(NodeId id, Stage& stage, Indices indices, bool is_in_loop) {
    constexpr size_t kRecent = 16;  // An earlier twin is missed here, but merged when the stage is compacted.
    std::vector<Request>& requests = nodes_[id].requests;
    for (Request& earlier : std::span(requests).last(std::min(requests.size(), kRecent))) {
      if (earlier.stage != &stage || earlier.indices != indices) continue;
      earlier.is_in_loop |= is_in_loop;
      return earlier.value;
    }
    return requests.emplace_back(Request{&stage, append(stage, {}), std::move(indices), is_in_loop}).value;
  }

  /// A stage that puts a node in a tensor, moved by `start` along `axis`.
  void copy_into(TensorId tensor, NodeId id, int axis = 0, int64_t start = 0) {
    Stage& stage = add_stage(graph_.shape(id), id);
    Indices indices = stage.variables();
    if (start != 0) indices[axis] = indices[axis] + start;
    stage.stores.push_back({tensor, indices, request(id, stage, stage.variables(), false)});
  }

  /// Gives the node a tensor, for its requests to load, and the steps that fill it.
  void store(NodeId id) {
    const Node& node = graph_[id];
    const TensorId tensor = home_of(id);
    if (!nodes_[id].is_given && uses_[id] == 1 && tensors_[tensor].buffer >= 0 && !tensors_[tensor].is_patched &&
        is_reshape(graph_, node) && is_private(node.operands[0])) {
      nodes_[node.operands[0]].home = add_tensor({graph_.type(node.operands[0]), tensors_[tensor].buffer});
      return;
    }
    for (const Request& request : nodes_[id].requests) {
      request.stage->values[request.value] = {.kind = Kind::Load,
                                              .dtype = node.type.dtype,
                                              .tensor = tensor,
                                              .indices = request.indices,
                                              .region = Region::inside(request.indices, node.type.shape)};
    }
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
    compute(id, {&stage, 0, stage.variables(), false});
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

  void store_scan_pieces(NodeId id, TensorId tensor, int64_t first, int64_t count, int64_t length) {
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
      return append(own, map_value(ScalarOp::Cast, carried, {request(operand, own, at, is_in_loop)}));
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
    Store store{tensor, {}, request(updates, stage, variables, true), adds};
    for (const Index& index : indices) store.indices.push_back(resolve(index, node, 2, whole, false));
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
    const auto is_widened = [&](NodeId id) { return !nodes_[id].is_given && is_free_cast(graph_, graph_[id]); };
    const auto narrow_dtype = [&](NodeId id) { return graph_.dtype(graph_[id].operands[0]); };
    const bool reads_halves = std::ranges::all_of(node.operands, is_widened) &&
                              narrow_dtype(node.operands[0]) == narrow_dtype(node.operands[1]);
    for (NodeId id : node.operands) {
      if (reads_halves) id = graph_[id].operands[0];
      Index position = flatten(axis_variables(graph_.shape(id)), graph_.shape(id));
      const auto* view = graph_[id].as<op::View>();
      if (view != nullptr && !nodes_[id].is_given && graph_[id].operands.size() == 1 && view->region.is_everywhere()) {
        const Index direct = flatten(view->indices, graph_.shape(graph_[id].operands[0]));
        if (is_strided_matrix(direct, graph_.shape(id)))
          std::tie(id, position) = std::pair(graph_[id].operands[0], direct);
      }
      call.operands.push_back({home_of(id), position});
    }
    if (product.bias) call.operands.push_back({home_of(*product.bias)});
    reversed_steps_.emplace_back(std::move(call));
  }

  /// One of a view's or a scatter's indices, in the variables of the stage that asked. Its positions are the operands
  /// from `first` on.
  Index resolve(const Index& index, const Node& node, int first, const Request& from, bool clamps) {
    const int rank = static_cast<int>(from.indices.size());
    return index.substitute([&](const Atom& atom) {
      if (atom.id < rank) return from.indices[atom.id];
      const NodeId source = node.operands[first + atom.id - rank];
      Stage& stage = *from.stage;
      ValueId position = request(source, stage, from.indices, from.is_in_loop);
      const auto limit = [&](ScalarOp op, int64_t end) {
        const DType dtype = graph_.dtype(source);
        const ValueId bound = append(stage, constant_value(Scalar::from_double(dtype, static_cast<double>(end))));
        position = append(stage, map_value(op, dtype, {position, bound}));
      };
      if (clamps) {
        limit(ScalarOp::Max, atom.range.low);
        limit(ScalarOp::Min, atom.range.high);
      }
      return Index::variable(kFirstDynamic + position, atom.range);
    });
  }

  /// Fills a placeholder with the node's own operation, and requests its operands.
  void compute(NodeId id, const Request& at) {
    const Node& node = graph_[id];
    Stage& stage = *at.stage;
    Value value{.dtype = node.type.dtype};
    if (const auto* constant = node.as<op::Constant>()) {
      value.constant = constant->value;
    } else if (const auto* iota = node.as<op::Iota>()) {
      value.kind = Kind::Iota;
      value.indices = {iota->value.substitute(at.indices)};
    } else if (const auto* mask = node.as<op::Mask>()) {
      value.kind = Kind::Mask;
      value.region = mask->region.substitute(at.indices);
    } else if (const auto* map = node.as<op::Map>()) {
      value = map_value(map->op, node.type.dtype, {});
      for (const NodeId operand : node.operands)
        value.operands.push_back(request(operand, stage, at.indices, at.is_in_loop));
    } else {
      value = node.is<op::View>() ? compute_view(node, at) : compute_reduction(node, at);
    }
    stage.values[at.value] = std::move(value);
    const bool is_work = node.is<op::Map>() || is_labelled(node);
    if (is_work && std::ranges::count(stage.nodes, id) == 0) stage.nodes.push_back(id);
  }

  Value compute_view(const Node& node, const Request& at) {
    const auto& view = *node.as<op::View>();
    Stage& stage = *at.stage;
    // Outside its own shape, as under padding, a position operand holds no promise to be in range.
    const bool strays = !Region::inside(at.indices, node.type.shape).is_everywhere();
    const auto resolved = [&](const Index& index) { return resolve(index, node, 1, at, strays); };
    Indices indices;
    for (const Index& index : view.indices) indices.push_back(resolved(index));
    const Region region = view.region.transformed(resolved);
    const DType dtype = node.type.dtype;
    if (region.is_empty()) return constant_value({dtype, 0});
    const ValueId source = request(node.operands[0], stage, std::move(indices), at.is_in_loop);
    if (region.is_everywhere()) return map_value(ScalarOp::Cast, dtype, {source});
    const ValueId inside = append(stage, {.kind = Kind::Mask, .dtype = DType::Bool, .region = region});
    return map_value(ScalarOp::Select, dtype, {inside, source, append(stage, constant_value({dtype, 0}))});
  }

  Value compute_reduction(const Node& node, const Request& at) {
    Stage& stage = *at.stage;
    const Labelled form = labelled(graph_, node);
    const bool is_first = residents_.emplace(&stage, &node).second;
    stage.kind = Stage::Kind::Reduce;
    Indices labels = at.indices;
    for (int label = node.type.rank(); label < std::ssize(form.extents); ++label) {
      if (is_first) stage.axes.push_back({form.extents[label]});
      labels.push_back(Index::variable(stage.parallel + label - node.type.rank(), form.extents[label]));
    }
    std::vector<ValueId> terms;
    for (size_t slot = 0; slot < form.labels.size(); ++slot) {
      terms.push_back(request(node.operands[slot], stage, form.pick(slot, labels), true));
    }
    if (is_blend(form.reduction)) terms[0] = append(stage, {.kind = Kind::Weight, .operands = {terms[0]}});
    if (terms.size() == 2) terms = {append(stage, map_value(ScalarOp::Mul, node.type.dtype, terms))};
    if (is_positional(form.reduction)) {
      terms.push_back(append(stage, {.kind = Kind::Iota, .dtype = node.type.dtype, .indices = {labels.back()}}));
    }
    const Value total{
        .kind = Kind::Accumulate, .dtype = node.type.dtype, .operands = terms, .reduction = form.reduction};
    return has_estimate(node) ? unless_finite(stage, request(node.operands[2], stage, at.indices, false), total)
                              : total;
  }

  const Graph& graph_;
  const ScheduleOptions& options_;
  Tensors& tensors_;
  std::vector<NodeState> nodes_;
  std::vector<int> uses_;
  std::vector<InlineCost> costs_;
  std::deque<std::variant<Stage, Call>> reversed_steps_;
  std::unordered_map<const Stage*, const Node*> residents_;  ///< The first reduction in each stage.
};

}  // namespace

Stages build_stages(const Graph& graph, const Job& job, const ScheduleOptions& options, Tensors& tensors) {
  return StageBuilder(graph, job, options, tensors).build();
}

}  // namespace tjit
