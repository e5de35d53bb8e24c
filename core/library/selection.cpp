#include "core/library/selection.hpp"

#include <algorithm>

#include "core/support/error.hpp"

namespace tjit::library {
namespace {

std::string out_of_range(int64_t length) { return fmt::format("is out of range for an axis of length {}", length); }

bool is_array_index(const Value& item) { return item.is<Tensor>() || item.is<Sequence>() || item.is<Progression>(); }

/// The items with `...` spelled out as whole slices, and with those that are implied at the end. The `...` itself
/// stays, because even an empty one separates the arrays on its two sides.
std::vector<Value> completed(Tensor x, std::vector<Value> items) {
  const auto ellipses = std::ranges::count_if(items, &Value::is<Ellipsis>);
  if (ellipses > 1) fail("an index may have only one '...'");
  const auto used = std::ssize(items) - ellipses - std::ranges::count_if(items, &Value::is<None>);
  if (used > x.rank()) fail("too many indices for {}: got {}", to_string(x.type()), used);
  items.insert(std::ranges::find_if(items, &Value::is<Ellipsis>), x.rank() - used, Slice({}, {}, {}));
  return items;
}

/// The axis of the result at which the arrays' common shape goes: in their place if they stand together, else first.
int place_of_arrays(const std::vector<Value>& items) {
  const auto counts = [](const Value& item) { return is_array_index(item) || item.is<Integer>(); };
  const auto first = std::ranges::find_if(items, counts);
  if (std::any_of(std::find_if_not(first, items.end(), counts), items.end(), counts)) return 0;
  return static_cast<int>(first - items.begin() -
                          std::count_if(items.begin(), first, std::mem_fn(&Value::is<Ellipsis>)));
}

}  // namespace

Selection Selection::of(Context& context, Tensor x, const std::vector<Value>& written) {
  const std::vector<Value> items = completed(x, written);
  std::vector<Tensor> arrays;
  for (const Value& item : items) {
    if (item.is<None>() || item.is<Ellipsis>() || item.is<Slice>() || item.is<Integer>()) continue;
    arrays.push_back(to_indices(context, item));
  }
  const Shape block = common_shape(arrays);
  const int block_start = place_of_arrays(items);
  const int block_end = block_start + static_cast<int>(block.size());

  Selection selection(x, {});
  Axes array_axes;
  int axis = 0;
  for (const Value& item : items) {
    const int before = static_cast<int>(selection.shape_.size());
    if (item.is<Ellipsis>()) continue;
    if (item.is<None>()) {
      selection.shape_.push_back(1);
      continue;
    }
    if (const auto* slice = item.as<Slice>()) {
      const Progression taken = resolve_slice(context, *slice, x.extent(axis));
      const int variable = before < block_start ? before : before + block_end - block_start;
      selection.index(axis) = Index::variable(variable, taken.count) * taken.step + taken.start;
      selection.shape_.push_back(taken.count);
    } else if (const auto* integer = item.as<Integer>()) {
      selection.index(axis) = checked_index(*integer, x.extent(axis));
    } else {
      array_axes.push_back(axis);
    }
    ++axis;
  }
  selection.shape_.insert(selection.shape_.begin() + block_start, block.begin(), block.end());
  check_rank(selection.shape_.size());
  for (size_t k = 0; k < arrays.size(); ++k) {
    selection.index_by(array_axes[k], arrays[k], axes_from(block_end - arrays[k].rank(), arrays[k].rank()));
  }
  return selection;
}

Selection::Selection(Tensor x, Shape shape) : x_(x), shape_(std::move(shape)), indices_(x.rank()) {
  for (int axis = 0; axis < x.rank() && axis < std::ssize(shape_); ++axis) {
    indices_[axis] = Index::variable(axis, std::min(shape_[axis], x.extent(axis)));
  }
}

Index Selection::lookup(Tensor position, const Axes& axes, int64_t count) {
  positions_.push_back(spread(position, shape_, axes).id());
  return Index::variable(static_cast<int>(shape_.size() + positions_.size()) - 1, count);
}

void Selection::index_by(int axis, Tensor places, const Axes& axes) {
  const int64_t length = x_.extent(axis);
  if (length == 0) {
    if (element_count(shape_) > 0)
      fail("every index {}, as axis {} of {} is", out_of_range(0), axis, to_string(x_.type()));
    return;
  }
  if (length > INT32_MAX) places = cast(places, DType::I64);
  Graph& graph = x_.graph();
  const DType narrowest = length > INT32_MAX ? DType::I64 : DType::I32;
  const Tensor checked =
      cast({graph, graph.check(places.id(), {-length, length - 1}, out_of_range(length))}, narrowest);
  const Tensor end = filled_with_integer(graph, {narrowest, places.shape()}, length);
  indices_[axis] = lookup(where(checked < 0, checked + end, checked), axes, length);
}

Tensor Selection::read() const { return x_.sibling(x_.graph().gather(x_.id(), shape_, indices_, positions_)); }

Tensor Selection::write(Tensor updates, bool adds) const { return scattered(x_, updates, indices_, positions_, adds); }

Tensor to_indices(Context& context, const Value& value) {
  const bool is_empty_list = value.is<Sequence>() && count_items(value) == 0;
  const Tensor x = is_empty_list ? to_tensor(context, value, DType::I64) : to_tensor(context, value);
  if (x.dtype() == DType::Bool) {
    fail("a bool index would give a shape that depends on the data; use where(condition, x, y) instead");
  }
  if (is_float(x.dtype())) fail("an index must be an integer, but is {}", to_string(value));
  // A huge u64 must stay out of range, and not wrap round to count from the end.
  if (x.dtype() == DType::U64) {
    return cast(minimum(x, to_tensor(context, int64_t{INT64_MAX}, DType::U64)), DType::I64);
  }
  return cast(x, x.dtype() == DType::I64 || x.dtype() == DType::U32 ? DType::I64 : DType::I32);
}

Progression resolve_slice(Context& context, const Slice& slice, int64_t length) {
  const auto read = [&](const Value& part) {
    return part.is<Integer>() ? *part.as<Integer>() : to_integer(context, part, "each part of a slice");
  };
  // Any longer step takes the same single element.
  const Integer longest = std::max<int64_t>(length, 1);
  const Integer step = slice.step().is<None>() ? 1 : std::clamp(read(slice.step()), -longest, longest);
  if (step == 0) fail("the step of a slice cannot be 0");
  const Integer least = step > 0 ? 0 : -1;
  const Integer most = least + length;
  const auto bound = [&](const Value& part, Integer otherwise) {
    if (part.is<None>()) return otherwise;
    const Integer place = read(part);
    return std::clamp(place < 0 ? place + length : place, least, most);
  };
  const Integer start = bound(slice.start(), step > 0 ? least : most);
  return progression(start, bound(slice.stop(), step > 0 ? most : least), step);
}

int64_t checked_index(Integer index, int64_t length) {
  if (index < -length || index >= length) fail("index {} {}", index, out_of_range(length));
  return static_cast<int64_t>(index < 0 ? index + length : index);
}

}  // namespace tjit::library
