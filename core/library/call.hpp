#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "core/library/conversion.hpp"
#include "core/support/error.hpp"

namespace tjit::library {

class Call;

/// A row of the table of built-in functions.
struct Builtin {
  /// As in Python. A default is None, a bool, a number, a string or a dtype; `*name` and `**name` take the rest.
  std::string_view signature;
  std::string_view summary;
  Value (*apply)(Call&);
  std::string_view aliases = {};  ///< Other names, separated by spaces.

  constexpr std::string_view name() const { return signature.substr(0, signature.find('(')); }
};

/// Removes the text up to the next separator from the front of `text`, and gives it.
std::string_view take_word(std::string_view& text, char separator);

/// The arguments of one call to a built-in function, by the names in its signature. Each accessor converts an
/// argument, reading tensors at compile time where it needs numbers, or fails with the argument's name.
class Call {
 public:
  Call(Context& context, const Builtin& builtin, const Arguments& arguments);

  Context& context() const { return context_; }
  Graph& graph() const { return context_.graph(); }
  std::string_view name() const { return builtin_.name(); }
  std::string_view signature() const { return builtin_.signature; }
  /// One for each parameter but the starred.
  const std::vector<Value>& values() const { return values_; }
  /// What the starred parameters took.
  const Arguments& rest() const { return rest_; }

  const Value& operator[](std::string_view parameter) const;
  bool has(std::string_view parameter) const { return !(*this)[parameter].is<None>(); }
  /// The arguments that are not None.
  std::vector<Value> given(std::initializer_list<std::string_view> parameters) const;

  Tensor tensor(std::string_view parameter) const { return to_tensor(context_, (*this)[parameter]); }
  Tensor tensor(std::string_view parameter, DType dtype) const;
  /// An argument such as a slope or a weight, in the dtype and the shape of the tensor that it applies to.
  Tensor tensor_like(std::string_view parameter, Tensor like) const;
  Tensor tensor_with_axes(std::string_view parameter, int least) const;
  Value plain(std::string_view parameter) const { return to_plain(context_, (*this)[parameter]); }
  bool flag(std::string_view parameter) const { return is_true(plain(parameter)); }
  /// A plain number.
  Value number(std::string_view parameter) const;
  int64_t integer(std::string_view parameter, int64_t least = INT64_MIN) const;
  /// An integer, or a list of them.
  std::vector<int64_t> integers(std::string_view parameter, int64_t least = INT64_MIN) const;
  Shape shape(std::string_view parameter) const;
  int axis(std::string_view parameter, int rank) const { return checked_axis(integer(parameter), rank); }
  /// `x` and the parameter `axis`, where None stands for the only axis of the flattened tensor.
  std::pair<Tensor, int> along_axis(Tensor x) const;
  /// Distinct axes, in the order given. None stands for all.
  Axes axes(std::string_view parameter, int rank) const;
  /// The parameter `dtype`, or `otherwise` if it is None.
  DType dtype(DType otherwise) const;
  std::string choice(std::string_view parameter, const std::vector<std::string>& choices) const;

  /// "'axis' of sum"
  std::string describe(std::string_view parameter) const;
  /// Fails with "'axis' of sum must be EXPECTED, but is VALUE".
  [[noreturn]] void reject(std::string_view parameter, std::string_view expected) const;

 private:
  Context& context_;
  const Builtin& builtin_;
  std::vector<Formal> formals_;
  std::vector<Value> values_;
  Arguments rest_;
};

}  // namespace tjit::library
