#include "core/library/conversion.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace tjit::library {
namespace {

/// The shape of nested lists, going by their first items.
Shape nested_shape(const Value& value) {
  if (const auto* tensor = value.as<Tensor>()) return tensor->shape();
  if (const auto* range = value.as<Progression>()) return {range->count};
  const auto* sequence = value.as<Sequence>();
  if (sequence == nullptr) return {};
  const std::vector<Value>& items = sequence->items();
  return joined({std::ssize(items)}, items.empty() ? Shape{} : nested_shape(items[0]));
}

/// Appends the numbers in nested lists, unless they hold anything else.
bool collect_numbers(const Value& value, DType dtype, std::vector<Scalar>& numbers) {
  if (value.is_number()) {
    numbers.push_back(to_scalar(value, dtype));
    return true;
  }
  const auto* sequence = value.as<Sequence>();
  return sequence != nullptr && std::ranges::all_of(sequence->items(), [&](const Value& item) {
           return collect_numbers(item, dtype, numbers);
         });
}

void check_regular(const Value& value) {
  const auto* sequence = value.as<Sequence>();
  if (sequence == nullptr || sequence->items().empty()) return;
  const Shape first = nested_shape(sequence->items()[0]);
  for (const Value& item : sequence->items()) {
    if (const Shape shape = nested_shape(item); shape != first) {
      fail("the items of an array must have one shape, but have {} and {}", to_string(first), to_string(shape));
    }
    check_regular(item);
  }
}

Tensor array_of(Context& context, const Value& nested, DType dtype) {
  check_regular(nested);
  const TensorType type{dtype, nested_shape(nested)};
  check_rank(type.shape.size());
  Graph& graph = context.graph();
  std::vector<Scalar> numbers;
  if (!collect_numbers(nested, dtype, numbers)) {
    std::vector<NodeId> rows;
    for (const Value& item : nested.as<Sequence>()->items()) {
      const Tensor row = to_tensor(context, item, dtype);
      rows.push_back(with_new_axis(row, 0).id());
    }
    return {graph, graph.concat(std::move(rows), 0)};
  }
  if (numbers.empty()) return filled(graph, type, 0);
  if (numbers.size() == 1) return {graph, graph.constant(numbers[0], type.shape)};
  HostTensor data(type);
  for (int64_t i = 0; i < std::ssize(numbers); ++i) data.set(i, numbers[i]);
  return {graph, context.literal(std::move(data))};
}

Tensor array_of(Graph& graph, Progression range, DType dtype) {
  const Integer last = range[std::max<int64_t>(range.count - 1, 0)];
  if (is_integer(dtype) && range.count > 0) {
    for (const Integer end : {range[0], last}) to_scalar(end, dtype);  // Refuses an end that does not fit.
  }
  const Index position = Index::variable(0, range.count);
  const TensorType wide{DType::I64, {range.count}};
  if (fits(range.start, DType::I32) && fits(last, DType::I32) && dtype != DType::I64) {
    return cast(tabulated(graph, wide.shape, position * range.step + range.start), dtype);
  }
  // Index arithmetic must stay clear of the ends of i64, and tensor arithmetic may wrap on the way.
  if (fits(Integer{range.start} * 4, DType::I64) && fits(last * 4, DType::I64)) {
    return cast({graph, graph.iota(position * range.step + range.start, wide)}, dtype);
  }
  const auto constant = [&](int64_t x) { return filled_with_integer(graph, {DType::I64, {}}, x); };
  return cast(Tensor(graph, graph.iota(position, wide)) * constant(range.step) + constant(range.start), dtype);
}

Value nested_numbers(const HostTensor& data, int axis, int64_t& next) {
  if (axis == data.type().rank()) return plain_number(data.at(next++));
  std::vector<Value> items;
  for (int64_t i = 0; i < data.type().shape[axis]; ++i) items.push_back(nested_numbers(data, axis + 1, next));
  return Value::tuple(std::move(items));
}

Value read_tensor(Context& context, Tensor tensor) {
  constexpr int64_t kMaxElements = int64_t{1} << 20;
  const auto is_long = [](int64_t extent) { return extent > kMaxElements; };
  if (tensor.size() > kMaxElements || std::ranges::any_of(tensor.shape(), is_long)) {
    fail("a tensor of type {} is too large to be read at compile time", to_string(tensor.type()));
  }
  if (!context.mapped_rows().empty()) {
    const std::vector<bool> used = reachable(context.graph(), std::array{tensor.id()});
    if (std::ranges::any_of(context.mapped_rows(), [&](NodeId row) { return used[row]; })) {
      fail("a value that varies along a vmap is not known at compile time, so it cannot be a shape or an axis");
    }
  }
  int64_t next = 0;
  return nested_numbers(context.read(tensor.id()), 0, next);
}

/// The names of a group's children that are numbers, in numeric order.
std::vector<std::string> numbered_children(const Group& group) {
  const std::vector<std::string> all = group.children();
  std::vector<std::pair<uint64_t, std::string>> numbered;
  for (const std::string& name : all) {
    uint64_t number = 0;
    const char* end = name.data() + name.size();
    const auto [stop, error] = std::from_chars(name.data(), end, number);
    if (stop == end && error == std::errc()) numbered.emplace_back(number, name);
  }
  if (numbered.empty() && !all.empty()) fail("the group has no numbered children; it has {}", listing(all));
  std::ranges::sort(numbered);
  std::vector<std::string> names;
  for (auto& [number, name] : numbered) names.push_back(std::move(name));
  return names;
}

}  // namespace

std::vector<Tensor> promote(Context& context, const std::vector<Value>& operands) {
  const DType dtype = common_dtype(operands);
  std::vector<Tensor> tensors;
  for (const Value& operand : operands) tensors.push_back(to_tensor(context, operand, dtype));
  return tensors;
}

Shape common_shape(const std::vector<Tensor>& tensors) {
  std::optional<Shape> shape = Shape{};
  for (const Tensor tensor : tensors) {
    if (shape) shape = broadcast_shapes(*shape, tensor.shape());
  }
  if (shape) return *shape;
  std::vector<std::string> types;
  for (const Tensor tensor : tensors) types.push_back(to_string(tensor.type()));
  fail("the shapes of {} do not broadcast together", listing(types));
}

Tensor broadcast_checked(Tensor x, const Shape& shape, std::string_view what) {
  if (broadcast_shapes(x.shape(), shape) != shape) {
    fail("{}, of type {}, cannot be broadcast to {}", what, to_string(x.type()), to_string(shape));
  }
  return broadcast_to(x, shape);
}

std::optional<Integer> integer_of(const Value& value) {
  if (const auto* truth = value.as<bool>()) return *truth ? 1 : 0;
  return value.is<Integer>() ? std::optional(*value.as<Integer>()) : std::nullopt;
}

double number_of(const Value& value) {
  return value.is<double>() ? *value.as<double>() : static_cast<double>(integer_of(value).value());
}

bool fits(Integer number, DType dtype) {
  return number >= Scalar::lowest(dtype).as_int() && number <= Scalar::highest(dtype).bits;
}

Scalar to_scalar(const Value& number, DType dtype) {
  const std::optional<Integer> integer = integer_of(number);
  if (integer && is_integer(dtype) && !fits(*integer, dtype)) fail("{} does not fit in {}", *integer, name_of(dtype));
  if (integer && fits(*integer, DType::I64)) return Scalar::from_int(dtype, static_cast<int64_t>(*integer));
  if (integer && fits(*integer, DType::U64)) return Scalar::from_uint(dtype, static_cast<uint64_t>(*integer));
  return Scalar::from_double(dtype, number_of(number));
}

Value plain_number(Scalar scalar) {
  if (scalar.dtype == DType::Bool) return scalar.bits != 0;
  if (is_float(scalar.dtype)) return scalar.as_double();
  return is_signed(scalar.dtype) ? Integer{scalar.as_int()} : Integer{scalar.bits};
}

Value to_plain(Context& context, const Value& value) {
  if (const auto* tensor = value.as<Tensor>()) return read_tensor(context, *tensor);
  if (!value.is<Sequence>() && !value.is<Progression>()) return value;
  std::vector<Value> items = items_of(value);
  for (Value& item : items) item = to_plain(context, item);
  return Value::tuple(std::move(items));
}

int64_t count_items(const Value& value) {
  if (const auto* sequence = value.as<Sequence>()) return std::ssize(sequence->items());
  if (const auto* range = value.as<Progression>()) return range->count;
  if (const auto* group = value.as<Group>()) return std::ssize(numbered_children(*group));
  if (const auto* tensor = value.as<Tensor>(); tensor != nullptr && tensor->rank() > 0) return tensor->extent(0);
  fail("expected a list, a range, a group or a tensor with an axis, but got {}", to_string(value));
}

std::vector<Value> items_of(const Value& value) {
  if (const auto* sequence = value.as<Sequence>()) return sequence->items();
  std::vector<Value> items;
  if (const auto* group = value.as<Group>()) {
    for (const std::string& name : numbered_children(*group)) items.push_back(group->at(name));
    return items;
  }
  constexpr int64_t kMaxMadeItems = 1'000'000;
  const int64_t count = count_items(value);
  if (count > kMaxMadeItems) fail("{} has more than {} items", to_string(value), kMaxMadeItems);
  for (int64_t i = 0; i < count; ++i) {
    if (const auto* tensor = value.as<Tensor>()) {
      const Shape row(tensor->shape().begin() + 1, tensor->shape().end());
      items.emplace_back(view(*tensor, row, joined({i}, axis_variables(row))));
    } else {
      items.emplace_back((*value.as<Progression>())[i]);
    }
  }
  return items;
}

Progression progression(Integer start, Integer stop, Integer step) {
  const Integer count = (stop - start + step - (step > 0 ? 1 : -1)) / step;
  return {static_cast<int64_t>(start), static_cast<int64_t>(step), checked_extent(std::max<Integer>(count, 0))};
}

int64_t checked_extent(Integer extent) {
  if (extent > INT64_MAX) fail("a tensor with an axis of {} elements would take 2^63 bytes or more", extent);
  return static_cast<int64_t>(extent);
}

int checked_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    fail("axis {} is out of range for a tensor with {}", axis, counted(rank, "axis", "axes"));
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

void check_rank(size_t rank) {
  if (rank > size_t{kLargestRank})
    fail("a tensor may have {} axes at most, and this one would have {}", kLargestRank, rank);
}

}  // namespace tjit::library

namespace tjit {

bool is_true(const Value& value) {
  if (value.is_number()) return library::number_of(value) != 0;
  if (value.is<Tensor>()) {
    fail("a condition must be a plain value, but this is {}; for tensors use where, &, | and ~", to_string(value));
  }
  if (value.is<Sequence>() || value.is<Progression>()) return library::count_items(value) > 0;
  if (const auto* text = value.as<std::string>()) return !text->empty();
  if (const auto* group = value.as<Group>()) return !group->keys().empty();
  return !value.is<None>();
}

Tensor to_tensor(Context& context, const Value& value) { return to_tensor(context, value, library::own_dtype(value)); }

Tensor to_tensor(Context& context, const Value& value, DType dtype) {
  Graph& graph = context.graph();
  if (value.is_number()) return {graph, graph.constant(library::to_scalar(value, dtype))};
  if (const auto* range = value.as<Progression>()) return library::array_of(graph, *range, dtype);
  if (value.is<Sequence>()) return library::array_of(context, value, dtype);
  library::own_dtype(value);  // Refuses whatever is no tensor.
  return cast(*value.as<Tensor>(), dtype);
}

int64_t to_integer(Context& context, const Value& value, std::string_view what) {
  const auto* tensor = value.as<Tensor>();
  const bool is_readable = tensor != nullptr && tensor->size() == 1 && !is_float(tensor->dtype());
  const std::optional<Integer> integer =
      library::integer_of(is_readable ? library::to_plain(context, reshaped(*tensor, {})) : value);
  if (!integer) {
    fail("{} must be an integer, but is {}{}", what, to_string(value), value.is<double>() ? "; use // or int()" : "");
  }
  if (!library::fits(*integer, DType::I64)) fail("{} is too large: {} does not fit in i64", what, *integer);
  return static_cast<int64_t>(*integer);
}

}  // namespace tjit
