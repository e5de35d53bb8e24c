#include <algorithm>
#include <array>

#include "core/graph/batching.hpp"
#include "core/library/builtin.hpp"

namespace tjit::library {
namespace {

constexpr int64_t kMaxIterations = 100'000;
constexpr int64_t kMaxTotalIterations = 1'000'000;

using Members = std::vector<std::pair<std::string, Value>>;

/// A tree of tuples, lists and groups, with each leaf replaced.
Value with_leaves(const Value& tree, const std::function<Value(const Value&)>& replace) {
  if (const auto* sequence = tree.as<Sequence>()) {
    std::vector<Value> items;
    for (const Value& item : sequence->items()) items.push_back(with_leaves(item, replace));
    return Sequence(std::move(items), sequence->is_list());
  }
  const auto* group = tree.as<Group>();
  if (group == nullptr) return replace(tree);
  Members members;
  for (const std::string& key : group->keys()) members.emplace_back(key, replace(group->at(key)));
  return Group::of(members);
}

std::vector<Value> leaves_of(const Value& tree) {
  std::vector<Value> leaves;
  with_leaves(tree, [&](const Value& leaf) { return leaves.emplace_back(leaf); });
  return leaves;
}

const Value& function_of(Call& call) {
  if (!call["f"].is<Function>() && !call["f"].is<DType>()) call.reject("f", "a function");
  return call["f"];
}

Value fold(Call& call) {
  const Value& function = function_of(call);
  const int64_t count = count_items(call["items"]);
  if (count > kMaxIterations) {
    fail("fold unrolls its loop, so it takes {} items at most, but got {}; use a state and steps", kMaxIterations,
         count);
  }
  call.context().unrolled() += count;
  if (call.context().unrolled() > kMaxTotalIterations) {
    fail("the folds of a graph may unroll {} iterations in all; use a state and steps", kMaxTotalIterations);
  }
  Value carried = call["x"];
  for (const Value& item : items_of(call["items"])) carried = tjit::call(call.context(), function, {{carried, item}});
  return carried;
}

/// A group's members are tensors, plain numbers and groups.
Group group_of(Context& context, Members members) {
  for (auto& [key, member] : members) {
    if (!member.is_number() && !member.is<Group>()) member = to_tensor(context, member);
  }
  return Group::of(members);
}

void check_matching(const Group& first, const Group& other) {
  const std::vector<std::string> expected = first.keys();
  const std::vector<std::string> found = other.keys();
  std::vector<std::string> unmatched;
  std::ranges::set_symmetric_difference(expected, found, std::back_inserter(unmatched));
  if (!unmatched.empty()) fail("the groups of map must have the same keys, but only one has '{}'", unmatched[0]);
}

/// Results that are all tuples of one length become a tuple of groups.
Value regrouped(Context& context, const Members& results) {
  const auto width_of = [](const Value& result) {
    return result.is<Sequence>() && !result.as<Sequence>()->is_list() ? count_items(result) : 0;
  };
  const int64_t width = results.empty() ? 0 : width_of(results[0].second);
  if (width == 0) return group_of(context, results);
  std::vector<Members> columns(width);
  for (const auto& [key, result] : results) {
    if (width_of(result) != width)
      fail("the function of map gave {} for '{}', but {} values before", to_string(result), key, width);
    for (int64_t i = 0; i < width; ++i) columns[i].emplace_back(key, result.as<Sequence>()->items()[i]);
  }
  std::vector<Value> groups;
  for (const Members& column : columns) groups.emplace_back(group_of(context, column));
  return Value::tuple(std::move(groups));
}

Value map_sequences(Call& call, const Sequence& first) {
  std::vector<Value> results;
  for (size_t i = 0; i < first.items().size(); ++i) {
    Arguments arguments{call.rest().positional};
    for (Value& argument : arguments.positional) {
      if (!argument.is<Sequence>()) continue;
      if (count_items(argument) != std::ssize(first.items())) fail("the lists of map must be equally long");
      argument = Value(argument.as<Sequence>()->items()[i]);
    }
    results.push_back(tjit::call(call.context(), function_of(call), arguments));
  }
  return Sequence(std::move(results), first.is_list());
}

Value map(Call& call) {
  const Value& function = function_of(call);
  const std::vector<Value>& trees = call.rest().positional;
  const auto first = std::ranges::find_if(trees, &Value::is<Group>);
  if (first == trees.end()) {
    const auto list = std::ranges::find_if(trees, &Value::is<Sequence>);
    return list == trees.end() ? tjit::call(call.context(), function, {trees})
                               : map_sequences(call, *list->as<Sequence>());
  }
  for (const Value& tree : trees) {
    if (const auto* group = tree.as<Group>()) check_matching(*first->as<Group>(), *group);
  }
  Members results;
  for (const std::string& key : first->as<Group>()->keys()) {
    Arguments arguments;
    for (const Value& tree : trees) arguments.positional.push_back(tree.is<Group>() ? tree.as<Group>()->at(key) : tree);
    results.emplace_back(key, tjit::call(call.context(), function, arguments));
  }
  return regrouped(call.context(), results);
}

/// The common length of the first axes of the tensors in a tree.
int64_t batch_length(const Value& tree) {
  std::optional<Tensor> first;
  for (const Value& leaf : leaves_of(tree)) {
    const auto* tensor = leaf.as<Tensor>();
    if (tensor == nullptr) continue;
    if (tensor->rank() == 0) fail("vmap maps over first axes, but {} has none", to_string(leaf));
    if (!first) first = *tensor;
    if (tensor->extent(0) != first->extent(0)) {
      fail("vmap needs first axes of one length, but got {} and {}", to_string(first->type()), to_string(leaf));
    }
  }
  if (!first) fail("vmap needs a tensor to map over");
  return first->extent(0);
}

Value vmap(Call& call) {
  Context& context = call.context();
  const Value& function = function_of(call);
  std::vector<Value> arguments = call.rest().positional;
  for (Value& argument : arguments) {
    const bool is_number_list = argument.is<Sequence>() && argument.as<Sequence>()->is_list() &&
                                std::ranges::all_of(leaves_of(argument), &Value::is_number);
    if (is_number_list || argument.is<Progression>()) argument = to_tensor(context, argument);
  }
  const Value batches = Value::tuple(std::move(arguments));
  Batcher batcher(call.graph(), batch_length(batches));

  const size_t outer_rows = context.mapped_rows().size();
  const Value rows = with_leaves(batches, [&](const Value& leaf) -> Value {
    if (!leaf.is<Tensor>()) return leaf;
    const Tensor row = batcher.row_of(*leaf.as<Tensor>());
    context.mapped_rows().push_back(row.id());
    return row;
  });
  const Value result = with_leaves(tjit::call(context, function, {items_of(rows)}),
                                   [&](const Value& leaf) { return to_tensor(context, leaf); });
  context.mapped_rows().resize(outer_rows);
  return with_leaves(result, [&](const Value& leaf) { return batcher.batch_of(*leaf.as<Tensor>()); });
}

/// A gradient always counts as depending on its `x`, so that the next derivative of a linear function is 0.
Tensor tied_to(Tensor x, Tensor gradient) {
  return with_gradient(gradient, {gradient, x},
                       [](Tensor, Tensor g, int which) { return which == 0 ? g : filled_like(g, 0); });
}

Value grad(Call& call) {
  const auto* y = call["y"].as<Tensor>();
  if (y == nullptr || y->rank() != 0 || !is_float(y->dtype())) call.reject("y", "a float scalar, such as a sum");
  const Value& x = call["x"];
  const bool is_tree = x.is<Group>() || x.is<Sequence>();
  if (!is_tree && !(x.is<Tensor>() && is_float(x.as<Tensor>()->dtype()))) call.reject("x", "a float tensor or a group");

  std::vector<Tensor> tensors;
  for (const Value& leaf : leaves_of(x)) tensors.push_back(to_tensor(call.context(), leaf));
  std::vector<Tensor> floats = tensors;
  std::erase_if(floats, [](Tensor tensor) { return !is_float(tensor.dtype()); });
  const std::vector<std::optional<Tensor>> gradients = call.context().gradients().of(*y, floats);
  if (!is_tree && !gradients[0] && !reachable(call.graph(), std::array{y->id()})[floats[0].id()]) {
    fail("in grad(y, x), y does not depend on x, the tensor of type {}", to_string(x));
  }
  auto tensor = tensors.begin();
  auto gradient = gradients.begin();
  return with_leaves(x, [&](const Value&) {
    const Tensor leaf = *tensor++;
    const std::optional<Tensor> found = is_float(leaf.dtype()) ? *gradient++ : std::nullopt;
    return found ? tied_to(leaf, *found) : filled_like(leaf, 0);
  });
}

Value stop_gradient(Call& call) {
  return with_leaves(call["x"],
                     [](const Value& leaf) { return leaf.is<Tensor>() ? without_gradient(*leaf.as<Tensor>()) : leaf; });
}

Value all_reduce(Call& call) {
  using enum Reduction;
  const std::string op = call.choice("op", {"sum", "mean", "prod", "max", "min"});
  const Reduction reduction = op == "prod" ? Prod : op == "max" ? Max : op == "min" ? Min : Sum;
  const int replicas = call.context().replicas();
  return with_leaves(call["x"], [&](const Value& leaf) {
    const DType own = own_dtype(leaf);
    const DType dtype = op == "mean" ? float_dtype(own) : own == DType::Bool && op == "sum" ? DType::I64 : own;
    const Tensor x = to_tensor(call.context(), leaf, dtype);
    if (replicas == 1) return x;
    const Tensor total = x.sibling(call.graph().all_reduce(reduction, widened(x).id()));
    return cast(op == "mean" ? total / replicas : total, dtype);
  });
}

Value range(Call& call) {
  const int64_t step = call.integer("step");
  if (step == 0) call.reject("step", "other than 0");
  if (!call.has("stop")) return progression(0, call.integer("start"), step);
  return progression(call.integer("start"), call.integer("stop"), step);
}

Value len(Call& call) {
  const auto* group = call["x"].as<Group>();
  return group != nullptr ? std::ssize(group->children()) : count_items(call["x"]);
}

constexpr auto kRows = std::to_array<Builtin>({
    {"fold(f, x, items)", "`x = f(x, item)` for each item, unrolled", fold},
    {"map(f, *groups)", "`f` of the matching tensors of groups, or items of lists", map},
    {"vmap(f, *args)", "`f` of each row of its arguments, stacked", vmap},
    {"grad(y, x)", "The gradient of a scalar by a tensor, or by each in a group or tuple", grad},
    {"stop_gradient(x)", "`x`, but a constant to `grad`", stop_gradient},
    {"all_reduce(x, op='sum')", "Combines across replicas: 'sum', 'mean', 'prod', 'max' or 'min'", all_reduce},
    {"dict(**members)", "A group", [](Call& call) -> Value { return group_of(call.context(), call.rest().keywords); }},
    {"fail(message)", "Refuses the graph with this message, as in `a if n > 0 else fail('n must be positive')`",
     [](Call& call) -> Value {
       if (!call["message"].is<std::string>()) call.reject("message", "a string");
       fail("{}", *call["message"].as<std::string>());
     }},
    {"range(start, stop=None, step=1)", "Plain integers; one argument is `stop`", range},
    {"len(x)", "The length of a list, a range or a first axis, or the number of a group's children", len},
    {"tuple(x)", "The items of `x` as a tuple", [](Call& call) { return Value::tuple(items_of(call["x"])); }},
    {"tolist(a)", "Plain numbers in nested tuples; a tensor is read at compile time",
     [](Call& call) { return call.plain("a"); }},
    {"list(x)", "The items of `x` as a list", [](Call& call) { return Value::list(items_of(call["x"])); }},
});

}  // namespace

Builtins transform_functions() { return kRows; }

}  // namespace tjit::library
