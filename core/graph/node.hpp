#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/graph/scalar_op.hpp"
#include "core/index/index_map.hpp"
#include "core/tensor/tensor_type.hpp"

namespace tjit {

class Graph;

/// A node's position in its graph. Operands always come before their users.
using NodeId = int;

/// The Blend forms are for a Contract, and only the scheduler makes them: the left operand first goes through a softmax
/// over the summed labels. The second gives 0 for a row of nothing but -inf, and the third for any row of NaN weights.
enum class Reduction : uint8_t { Sum, Prod, Max, Min, ArgMax, ArgMin, Blend, BlendUnlessEmpty, BlendUnlessNan };

constexpr bool is_positional(Reduction reduction) {
  return reduction == Reduction::ArgMax || reduction == Reduction::ArgMin;
}
constexpr bool is_blend(Reduction reduction) { return reduction >= Reduction::Blend; }

/// The primitives. In an index, variable `i` is the position along axis `i` of the result, unless stated otherwise.
/// Reduce, Contract, Scan and an adding Scatter take only 32- and 64-bit dtypes.
namespace op {

/// The value of one of the program's variables.
struct Parameter {
  int variable;
  bool operator==(const Parameter&) const = default;
};

/// The same value everywhere.
struct Constant {
  Scalar value;
  bool operator==(const Constant&) const = default;
};

/// Each element is an expression of its position, as an i32 or i64 that holds it.
struct Iota {
  Index value;
  bool operator==(const Iota&) const = default;
};

/// True inside a region.
struct Mask {
  Region region;
  bool operator==(const Mask&) const = default;
};

/// Element by element, over operands of the result's shape.
struct Map {
  ScalarOp op;
  bool operator==(const Map&) const = default;
};

/// operands[0][indices] inside the region, and zero outside. The region keeps the indices in bounds.
/// A gather has further operands, i32 or i64 tensors of the result's shape: variable `rank + k` is the element of
/// operands[1 + k]. That variable's range starts at 0, and the operand must keep to it (see Check).
struct View {
  Indices indices;
  Region region;
  bool operator==(const View&) const = default;
};

struct Concat {
  int axis;
  bool operator==(const Concat&) const = default;
};

/// Drops `axes`, which are in ascending order. Max, Min and the Arg forms need at least one element and let NaN win.
/// The Arg forms take one axis and give the first winner, as i32 if the axis is shorter than 2^31, else as i64.
struct Reduce {
  Reduction reduction;
  std::vector<int> axes;
  bool operator==(const Reduce&) const = default;
};

/// A sum of products of two operands, with a distinct label for each of an operand's axes. Labels below the result's
/// rank are its axes, and each is on at least one operand. The others follow on, are on both, and are summed over.
/// The scheduler may add a third operand: an estimate of the result, which stands wherever it is finite.
struct Contract {
  std::vector<int> left;
  std::vector<int> right;
  Reduction reduction = Reduction::Sum;
  bool is_for_library = false;  ///< The scheduler has given it to the matrix library.
  bool operator==(const Contract&) const = default;
};

/// An inclusive running Sum or Prod.
struct Scan {
  Reduction reduction;
  int axis;
  /// Only for the scheduler: it starts again after each piece this long, from the next element of operands[1] along the
  /// axis. That is f64 for an f32 scan.
  int64_t piece = 0;
  bool operator==(const Scan&) const = default;
};

/// A copy of operands[0] in which each element of operands[1], in row-major order, is assigned or added at `indices`.
/// The variables are as in View, but over the axes of operands[1], whose shape the further operands share.
struct Scatter {
  Indices indices;
  bool adds;
  /// Only for the scheduler: an update whose indices are out of bounds is skipped, and no place is written from two
  /// positions along the first axis.
  bool is_partitioned = false;
  bool operator==(const Scatter&) const = default;
};

/// Cuts the last axis into pieces, of which the last may be short, and gives the `count` least keys (i32 or i64) of
/// each in ascending order.
struct Sort {
  int64_t piece;
  int64_t count;
  bool merges = false;  ///< Each half of a piece is in order already, and `count` is the whole piece.

  /// The length of the result's last axis, given the operand's.
  int64_t kept(int64_t length) const { return length / piece * count + std::min(length % piece, count); }
  bool operator==(const Sort&) const = default;
};

/// Its i32 or i64 operand, clamped to a range that holds 0. The run fails if that changes any element, with the message
/// "index N " + `complaint`, for example "is out of range for an axis of length 3".
struct Check {
  Range allowed;
  std::string complaint;
  bool operator==(const Check&) const = default;
};

/// Combines the operand across replicas, in their order, with Sum, Prod, Max or Min. Takes 32- and 64-bit dtypes.
struct AllReduce {
  Reduction reduction;
  bool operator==(const AllReduce&) const = default;
};

/// The value of operands[0], whose gradient goes to the further operands by a rule instead of through operands[0].
/// With no further operands it stops the gradient. The simplifier erases it.
struct Derivative {
  /// Given this node and its cotangent, builds the cotangent of operands[1 + which].
  using Rule = std::function<NodeId(Graph&, NodeId self, NodeId cotangent, int which)>;
  std::shared_ptr<const Rule> rule;
  bool operator==(const Derivative&) const = default;
};

}  // namespace op

using Op = std::variant<op::Parameter, op::Constant, op::Iota, op::Mask, op::Map, op::View, op::Concat, op::Reduce,
                        op::Contract, op::Scan, op::Scatter, op::Sort, op::Check, op::AllReduce, op::Derivative>;

struct Node {
  Op op;
  TensorType type;
  std::vector<NodeId> operands;
  int origin = 0;  ///< Which of the graph's origins it was written in.

  template <class Primitive>
  const Primitive* as() const {
    return std::get_if<Primitive>(&op);
  }
  template <class Primitive>
  bool is() const {
    return std::holds_alternative<Primitive>(op);
  }
  bool is(ScalarOp scalar_op) const { return is<op::Map>() && as<op::Map>()->op == scalar_op; }
};

}  // namespace tjit
