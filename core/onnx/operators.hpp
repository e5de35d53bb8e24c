#pragma once

#include <span>
#include <string_view>

namespace tjit::onnx {

inline constexpr int kOldestOpset = 7;
inline constexpr int kNewestOpset = 27;

/// What an operator means, in the graph language.
struct Operator {
  /// Inputs go by position and attributes by name, so one parameter serves an attribute that later became an input.
  /// Any other attribute is refused.
  ///
  ///     X          a tensor
  ///     axes       plain numbers if they are known, and else a tensor
  ///     a, b       tensors of one dtype, so that one of them may be a plain number
  ///     *Inputs    the remaining inputs
  ///     mode='x' | 'y'    the values that are supported, of which the first is the default
  std::string_view signature;
  /// In public functions, helpers and shorthands. It also sees `opset`, the number of `outputs`, `node_number` and
  /// `in_loop`.
  std::string_view formula;
  /// The result's dtype if that is not the first input's. For several outputs, both this and the formula are tuples.
  std::string_view dtypes = {};
  /// Further parameters, which other operators have too.
  std::string_view attributes = {};
  /// The row replaces an earlier one from this opset on.
  int since = 0;

  /// With its domain, unless that is the standard one.
  std::string_view name() const { return signature.substr(0, signature.find('(')); }
};

std::span<const Operator> operators();

}  // namespace tjit::onnx
