#pragma once

#include <concepts>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "core/graph/tensor.hpp"

namespace tjit {

class Context;
class Value;
struct Arguments;

/// A plain integer. Arithmetic that leaves these 128 bits is an error.
using Integer = __int128_t;

struct None {};
struct Ellipsis {};

/// A tuple or a list. Copies share the items. Depth and total size are limited, so it is safe to walk recursively.
class Sequence {
 public:
  static constexpr int64_t kMaxItems = int64_t{1} << 22;

  Sequence(std::vector<Value> items, bool is_list);
  const std::vector<Value>& items() const { return *items_; }
  bool is_list() const { return is_list_; }

 private:
  std::shared_ptr<const std::vector<Value>> items_;
  bool is_list_;
  int depth_ = 1;
  int64_t total_items_ = 0;
};

/// What `range` gives.
struct Progression {
  int64_t start = 0;
  int64_t step = 1;
  int64_t count = 0;

  Integer operator[](int64_t position) const { return start + Integer{step} * position; }
};

/// `start:stop:step`, with None for what is left out.
class Slice {
 public:
  Slice(Value start, Value stop, Value step);
  const Value& start() const;
  const Value& stop() const;
  const Value& step() const;
  const Sequence& parts() const { return parts_; }

 private:
  Sequence parts_;
};

/// A tree of tensors, held as the dotted keys of its leaves. Copies and subtrees share the leaves.
class Group {
 public:
  /// Called once at most, when the leaf is first used.
  using Loader = std::function<Value()>;

  Group();
  explicit Group(std::vector<std::pair<std::string, Loader>> leaves);
  /// A member that is itself a group becomes a subtree.
  static Group of(const std::vector<std::pair<std::string, Value>>& members);

  /// The dotted key of every leaf, sorted.
  std::vector<std::string> keys() const;
  /// The first parts of the keys, sorted, each once.
  std::vector<std::string> children() const;
  /// The leaf or the subtree at a dotted path.
  std::optional<Value> find(std::string_view path) const;
  /// Like `find`, but an error names the nearest key.
  Value at(std::string_view path) const;

 private:
  struct Leaf;
  using Leaves = std::map<std::string, std::shared_ptr<Leaf>, std::less<>>;

  std::shared_ptr<const Leaves> leaves_;
};

/// A built-in function, or the user's.
struct Function {
  std::string name;
  std::function<Value(Context&, const Arguments&)> call;
};

/// What an expression evaluates to. A bool, an Integer and a double are the plain numbers.
class Value {
 public:
  using Variant = std::variant<None, Ellipsis, bool, Integer, double, std::string, DType, Tensor, Sequence, Progression,
                               Slice, Group, Function>;

  // NOLINTBEGIN(google-explicit-constructor): each of these is a value
  Value() = default;
  Value(None /*unused*/) {}
  Value(Ellipsis ellipsis) : variant_(ellipsis) {}
  template <std::same_as<bool> Bool>
  Value(Bool truth) : variant_(truth) {}
  Value(int number) : variant_(Integer{number}) {}
  Value(int64_t number) : variant_(Integer{number}) {}
  Value(Integer number) : variant_(number) {}
  Value(double number) : variant_(number) {}
  Value(std::string text) : variant_(std::move(text)) {}
  Value(DType dtype) : variant_(dtype) {}
  Value(Tensor tensor) : variant_(tensor) {}
  Value(Sequence sequence) : variant_(std::move(sequence)) {}
  Value(Progression progression) : variant_(progression) {}
  Value(Slice slice) : variant_(std::move(slice)) {}
  Value(Group group) : variant_(std::move(group)) {}
  Value(Function function) : variant_(std::move(function)) {}
  // NOLINTEND(google-explicit-constructor)

  static Value tuple(std::vector<Value> items) { return Sequence(std::move(items), false); }
  static Value list(std::vector<Value> items) { return Sequence(std::move(items), true); }

  template <class Alternative>
  const Alternative* as() const {
    return std::get_if<Alternative>(&variant_);
  }
  template <class Alternative>
  bool is() const {
    return std::holds_alternative<Alternative>(variant_);
  }
  bool is_number() const { return is<bool>() || is<Integer>() || is<double>(); }
  const Variant& variant() const { return variant_; }

 private:
  Variant variant_;
};

/// The arguments of a call, as written.
struct Arguments {
  std::vector<Value> positional;
  std::vector<std::pair<std::string, Value>> keywords;
};

/// A short form for messages and listings: "f32[2, 3]", "7", "'same'", "(f32[2], 1.5)", "a group of 4 tensors".
std::string to_string(const Value& value);

}  // namespace tjit
