#include "core/schedule/stage_copy.hpp"

#include "core/support/find_position.hpp"

namespace tjit::tile {
namespace {

using Kind = Value::Kind;

ValueId skip_identities(const Stage& stage, ValueId id) {
  const auto is_identity = [&](const Value& value) {
    return value.is(ScalarOp::Cast) && stage.values[value.operands[0]].dtype == value.dtype;
  };
  while (is_identity(stage.values[id])) id = stage.values[id].operands[0];
  return id;
}

/// select(mask, load, 0) is one masked load, even if the load is widened in between.
std::optional<Value> as_masked_load(const Stage& stage, const Value& value) {
  if (value.is(Kind::Load)) return value;
  const auto operand = [&](int slot) -> const Value& {
    return stage.values[skip_identities(stage, before_widening(stage, skip_identities(stage, value.operands[slot])))];
  };
  if (!value.is(ScalarOp::Select) || !operand(0).is(Kind::Mask) || !operand(2).is(Kind::Constant) ||
      operand(2).constant.bits != 0)
    return std::nullopt;
  std::optional<Value> load = as_masked_load(stage, operand(1));
  if (load) load->region.intersect(operand(0).region);
  return load;
}

}  // namespace

StageCopier::StageCopier(const Stage& source, Stage& target, Indices axes, LoadHook hook)
    : source_(source),
      target_(target),
      axes_(std::move(axes)),
      hook_(std::move(hook)),
      copies_(source.values.size(), -1) {}

ValueId StageCopier::copy(ValueId id) {
  id = skip_identities(source_, id);
  if (copies_[id] >= 0) return copies_[id];
  const Value& value = source_.values[id];
  const ValueId copied = add(translated(as_masked_load(source_, value).value_or(value)));
  const bool is_narrower = value.is(ScalarOp::Select) && target_.values[copied].dtype != value.dtype;
  return copies_[id] = is_narrower ? add({.kind = Kind::Map, .dtype = value.dtype, .operands = {copied}}) : copied;
}

ValueId StageCopier::add(Value value) {
  if (hook_ && value.is(Kind::Load)) {
    if (const std::optional<ValueId> other = hook_(value)) return *other;
  }
  const ValueId id = find_position(target_.values, value);
  if (id == std::ssize(target_.values)) target_.values.push_back(std::move(value));
  return id;
}

Value StageCopier::translated(Value value) {
  for (ValueId& operand : value.operands) operand = copy(operand);
  value.indices = translate(value.indices);
  value.region = value.region.transformed([&](const Index& bound) { return translate(bound); });
  return value;
}

Index StageCopier::translate(const Index& index) {
  return index.substitute([&](const Atom& atom) {
    if (atom.id < kFirstTile) return axes_[atom.id];
    return Index::variable(atom.id < kFirstDynamic ? atom.id : kFirstDynamic + copy(atom.id - kFirstDynamic),
                           atom.range);
  });
}

Indices StageCopier::translate(const Indices& indices) {
  Indices result;
  for (const Index& index : indices) result.push_back(translate(index));
  return result;
}

void StageCopier::copy_stores() {
  for (const Store& store : source_.stores) {
    target_.stores.push_back({store.tensor, translate(store.indices), copy(store.value), store.adds,
                              store.region.transformed([&](const Index& bound) { return translate(bound); })});
  }
}

Stage with_axes(const Stage& stage, std::vector<Axis> axes, int parallel, const Indices& values) {
  Stage result{stage.kind, std::move(axes), parallel, stage.lane_axis, stage.lanes, {}, {}, stage.nodes};
  StageCopier(stage, result, values).copy_stores();
  return result;
}

Stage compacted(const Stage& stage) { return with_axes(stage, stage.axes, stage.parallel, stage.variables()); }

}  // namespace tjit::tile
