#include "core/schedule/stage_values.hpp"

#include <algorithm>
#include <span>

#include "core/graph/computation.hpp"

namespace tjit::tile {
namespace {

using Kind = Value::Kind;

Value constant_value(Scalar constant) {
  return {.kind = Kind::Constant, .dtype = constant.dtype, .constant = constant};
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

}  // namespace

Value map_value(ScalarOp op, DType dtype, std::vector<ValueId> operands) {
  return {.kind = Kind::Map, .dtype = dtype, .operands = std::move(operands), .op = op};
}

ValueId append(Stage& stage, Value value) {
  stage.values.push_back(std::move(value));
  return static_cast<ValueId>(stage.values.size()) - 1;
}

ValueId StageValues::request(NodeId id, Stage& stage, Indices indices, bool is_in_loop) {
  constexpr size_t kRecent = 16;  // An earlier twin is missed here, but merged when the stage is compacted.
  std::vector<Request>& requests = requests_[id];
  for (Request& earlier : std::span(requests).last(std::min(requests.size(), kRecent))) {
    if (earlier.stage != &stage || earlier.indices != indices) continue;
    earlier.is_in_loop |= is_in_loop;
    return earlier.value;
  }
  return requests.emplace_back(Request{&stage, append(stage, {}), std::move(indices), is_in_loop}).value;
}

void StageValues::load(NodeId id, TensorId tensor) {
  const TensorType& type = graph_.type(id);
  for (const Request& request : requests_[id]) {
    request.stage->values[request.value] = {.kind = Kind::Load,
                                            .dtype = type.dtype,
                                            .tensor = tensor,
                                            .indices = request.indices,
                                            .region = Region::inside(request.indices, type.shape)};
  }
}

const Node* StageValues::first_reduction_in(const Stage& stage) const {
  const auto found = first_reductions_.find(&stage);
  return found == first_reductions_.end() ? nullptr : found->second;
}

Index StageValues::resolve(const Index& index, const Node& node, int first, const Request& from, bool clamps) {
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

void StageValues::compute(NodeId id, const Request& at) {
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

Value StageValues::compute_view(const Node& node, const Request& at) {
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

Value StageValues::compute_reduction(const Node& node, const Request& at) {
  Stage& stage = *at.stage;
  const Labelled form = labelled(graph_, node);
  const bool is_first = first_reductions_.emplace(&stage, &node).second;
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
  const Value total{.kind = Kind::Accumulate, .dtype = node.type.dtype, .operands = terms, .reduction = form.reduction};
  return has_estimate(node) ? unless_finite(stage, request(node.operands[2], stage, at.indices, false), total) : total;
}

}  // namespace tjit::tile
