#include "core/library/call.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/support/text.hpp"

namespace tjit::library {
namespace {

Value parse_default(std::string_view text) {
  if (text == "None") return {};
  if (text == "True" || text == "False") return text == "True";
  if (text.starts_with('\'')) return std::string(text.substr(1, text.size() - 2));
  if (const std::optional<DType> dtype = find_dtype(text)) return *dtype;
  const double number = std::strtod(std::string(text).c_str(), nullptr);
  return text.find_first_of(".e") == std::string_view::npos ? Value(static_cast<int64_t>(number)) : Value(number);
}

std::vector<std::string> names_of(std::span<const Formal> formals) {
  std::vector<std::string> names;
  for (const Formal& formal : formals) names.emplace_back(formal.name);
  return names;
}

}  // namespace

std::string_view take_word(std::string_view& text, char separator) {
  const std::string_view word = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(word.size() + 1, text.size()));
  return trim(word);
}

Call::Call(Context& context, const Builtin& builtin, const Arguments& arguments)
    : context_(context), builtin_(builtin) {
  Arguments named = arguments;
  std::vector<std::string_view> defaults;
  std::string_view text = builtin.signature.substr(name().size() + 1);
  for (text.remove_suffix(1); !text.empty();) {
    std::string_view parameter = take_word(text, ',');
    if (parameter.starts_with("**")) {
      rest_.keywords.swap(named.keywords);
    } else if (parameter.starts_with('*')) {
      const size_t count = std::min(formals_.size(), named.positional.size());
      rest_.positional.assign(named.positional.begin() + static_cast<ptrdiff_t>(count), named.positional.end());
      named.positional.resize(count);
    } else {
      formals_.push_back({take_word(parameter, '='), !parameter.empty()});
      defaults.push_back(parameter);
    }
  }
  for (std::optional<Value>& argument : bind_arguments(name(), formals_, named)) {
    values_.push_back(argument ? std::move(*argument) : parse_default(defaults[values_.size()]));
  }
}

const Value& Call::operator[](std::string_view parameter) const {
  const auto found = std::ranges::find(formals_, parameter, &Formal::name);
  ensure(found != formals_.end(), "a parameter that is not in the signature");
  return values_[found - formals_.begin()];
}

std::vector<Value> Call::given(std::initializer_list<std::string_view> parameters) const {
  std::vector<Value> values;
  for (const std::string_view parameter : parameters) {
    if (has(parameter)) values.push_back((*this)[parameter]);
  }
  return values;
}

Tensor Call::tensor(std::string_view parameter, DType dtype) const {
  return to_tensor(context_, (*this)[parameter], dtype);
}

Tensor Call::tensor_like(std::string_view parameter, Tensor like) const {
  return broadcast_checked(tensor(parameter, like.dtype()), like.shape(), describe(parameter));
}

Tensor Call::tensor_with_axes(std::string_view parameter, int least) const {
  const Tensor x = tensor(parameter);
  if (x.rank() < least) reject(parameter, "a tensor with at least " + counted(least, "axis", "axes"));
  return x;
}

Value Call::number(std::string_view parameter) const {
  const auto* tensor = (*this)[parameter].as<Tensor>();
  Value value =
      tensor != nullptr && tensor->size() == 1 ? to_plain(context_, reshaped(*tensor, {})) : (*this)[parameter];
  if (!value.is_number()) reject(parameter, "a number");
  return value;
}

int64_t Call::integer(std::string_view parameter, int64_t least) const {
  const int64_t number = to_integer(context_, (*this)[parameter], describe(parameter));
  if (number < least) fail("{} must be at least {}, but is {}", describe(parameter), least, number);
  return number;
}

std::vector<int64_t> Call::integers(std::string_view parameter, int64_t least) const {
  const Value list = plain(parameter);
  if (!list.is<Sequence>()) return {integer(parameter, least)};
  const std::string what = "each of " + describe(parameter);
  std::vector<int64_t> numbers;
  for (const Value& item : list.as<Sequence>()->items()) {
    numbers.push_back(to_integer(context_, item, what));
    if (numbers.back() < least) fail("{} must be at least {}, but they are {}", what, least, to_string(list));
  }
  return numbers;
}

Shape Call::shape(std::string_view parameter) const {
  Shape shape = integers(parameter, 0);
  check_rank(shape.size());
  if (!is_addressable({DType::Bool, shape}))
    fail("a tensor of shape {} would take 2^63 bytes or more", to_string(shape));
  return shape;
}

std::pair<Tensor, int> Call::along_axis(Tensor x) const {
  return has("axis") ? std::pair(x, axis("axis", x.rank())) : std::pair(flattened(x), 0);
}

Axes Call::axes(std::string_view parameter, int rank) const {
  if (!has(parameter)) return axes_from(0, rank);
  Axes axes;
  for (const int64_t number : integers(parameter)) {
    axes.push_back(checked_axis(number, rank));
    if (std::ranges::count(axes, axes.back()) > 1) fail("{} names axis {} twice", describe(parameter), axes.back());
  }
  return axes;
}

DType Call::dtype(DType otherwise) const {
  const Value& value = (*this)["dtype"];
  if (value.is<None>()) return otherwise;
  if (value.is<DType>()) return *value.as<DType>();
  // The functions int and float stand for the dtypes of plain numbers.
  const std::string name = value.is<Function>()      ? value.as<Function>()->name
                           : value.is<std::string>() ? *value.as<std::string>()
                                                     : "";
  if (name == "int" || name == "float") return name == "int" ? DType::I64 : DType::F32;
  if (const std::optional<DType> dtype = find_dtype(name)) return *dtype;
  reject("dtype", "a dtype, such as f32");
}

std::string Call::choice(std::string_view parameter, const std::vector<std::string>& choices) const {
  const auto* text = (*this)[parameter].as<std::string>();
  if (text != nullptr && std::ranges::count(choices, *text) > 0) return *text;
  std::vector<std::string> quoted;
  for (const std::string& choice : choices) quoted.push_back(to_string(Value(choice)));
  reject(parameter, "one of " + listing(quoted));
}

std::string Call::describe(std::string_view parameter) const { return fmt::format("'{}' of {}", parameter, name()); }

void Call::reject(std::string_view parameter, std::string_view expected) const {
  fail("{} must be {}, but is {}", describe(parameter), expected, to_string((*this)[parameter]));
}

}  // namespace tjit::library

namespace tjit {

std::vector<std::optional<Value>> bind_arguments(std::string_view function, std::span<const Formal> formals,
                                                 const Arguments& arguments) {
  if (arguments.positional.size() > formals.size()) {
    const std::string names = formals.empty() ? "" : fmt::format(" ({})", listing(library::names_of(formals)));
    fail("{} takes {}{}, but got {}", function, counted(std::ssize(formals), "argument", "arguments"), names,
         arguments.positional.size());
  }
  std::vector<std::optional<Value>> bound(arguments.positional.begin(), arguments.positional.end());
  bound.resize(formals.size());
  for (const auto& [name, value] : arguments.keywords) {
    const auto formal = std::ranges::find(formals, name, &Formal::name);
    if (formal == formals.end()) {
      fail("{} has no argument '{}'{}", function, name, suggestion_or_choices(name, library::names_of(formals)));
    }
    std::optional<Value>& slot = bound[formal - formals.begin()];
    if (slot) fail("{} got two values for its argument '{}'", function, name);
    slot = value;
  }
  for (size_t i = 0; i < formals.size(); ++i) {
    if (!bound[i] && !formals[i].has_default) fail("{} needs its argument '{}'", function, formals[i].name);
  }
  return bound;
}

}  // namespace tjit
