#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/graph/graph.hpp"

/// The tile IR. A kernel cuts a grid of axes into tiles, and runs its stages one after another on each tile.
/// A stage is a nest of axes around values in SSA form. In its indices, variable `i` is the position along axis `i`.
namespace tjit::tile {

using TensorId = int;
using ValueId = int;
/// A set of a stage's axes, one bit each.
using AxisSet = uint64_t;

constexpr bool holds(AxisSet set, int axis) { return axis >= 0 && (set >> axis & 1U) != 0; }

/// Variable `kFirstTile + g` is the number of the tile along grid axis `g`.
constexpr int kFirstTile = 1 << 10;
/// Variable `kFirstDynamic + v` is the stage's value `v`: the position of a gather or a scatter.
constexpr int kFirstDynamic = 1 << 20;

struct Tensor {
  TensorType type;
  int buffer = -1;           ///< The caller's number for a tensor that it gave or asked for.
  bool is_fixed = false;     ///< The same in every step.
  bool is_prepared = false;  ///< A fixed tensor in another layout, filled before the first step.
  bool is_patched = false;   ///< Written by several stages in turn.
  bool is_pinned = false;    ///< Its layout, and the order of the sums that fill it, must be the same in every job.
  /// Where element (i0, i1, ...) of its node lies. Empty, unless a pass has moved its elements.
  Indices layout;
  std::string_view why_apart;  ///< Why the stage that fills it did not join the kernel that reads it.

  /// A local tensor lives one tile at a time in a kernel's scratch memory, where this part of it is held.
  bool is_local = false;
  bool is_turned = false;  ///< A GPU writes it by rows and reads it by columns.
  Indices local_origin;
  Shape local_shape;
};
using Tensors = std::vector<Tensor>;

struct Value {
  enum class Kind : uint8_t {
    Constant,
    Argument,  ///< A constant that the launch supplies: the kernel's scalar number `tensor`.
    Iota,      ///< indices[0]
    Mask,      ///< True inside `region`.
    Load,      ///< tensor[indices] inside `region`, and zero outside.
    Map,
    /// operands[0] reduced over the serial axes, or in a scan, up to here. An Arg form picks from operands[1].
    /// A Sum with an operands[1] is not needed where that is true, which is nearly everywhere.
    Accumulate,
    /// In a Blend, the softmax weight of the score operands[0] at `indices`, up to a factor that the loop keeps track
    /// of.
    Weight,
  };

  Kind kind = Kind::Constant;
  DType dtype = DType::F32;
  std::vector<ValueId> operands;
  ScalarOp op = ScalarOp::Cast;
  Reduction reduction = Reduction::Sum;
  Scalar constant;
  TensorId tensor = -1;
  Indices indices;
  Region region;
  AxisSet kept = 0;  ///< The serial axes that an Accumulate is not over, because it lies inside another.

  bool is(Kind other) const { return kind == other; }
  bool is(ScalarOp other) const { return kind == Kind::Map && op == other; }
  bool operator==(const Value&) const = default;
};

struct Store {
  TensorId tensor = -1;
  Indices indices;
  ValueId value = 0;
  bool adds = false;
  Region region;  ///< Of a scatter, which does nothing outside it. All the copies and lanes of a step are in or out.
};

/// An element that will soon be read. Its position is in the tensor as a whole, and need not be inside it.
struct Prefetch {
  TensorId tensor = -1;
  Index position;
  bool is_for_each_copy = false;  ///< Of the unrolled body, and not just for the first.
};

struct Axis {
  int64_t extent = 1;
  int unroll = 1;  ///< Copies of the body along it, which share what they can.
  int grid = -1;   ///< The grid axis whose tiles it follows. With none, every tile covers it whole.
  /// If set, it covers its tile with the ends moved by this much, as far as its extent allows, one element at a time.
  std::optional<Range> halo;
  /// If set, nothing from here on is needed. It depends on the tile.
  std::optional<Index> limit;

  /// On a GPU, this many threads lie along it. Each takes `run` consecutive elements in turn, until it has `unroll`.
  int threads = 1;
  int run = 1;

  bool operator==(const Axis&) const = default;
};

/// The axes of a product that a GPU's group computes together. In a Blend, `kInner` is the keys, and there may be a
/// fifth axis, along which each score is summed.
enum ProductAxis : uint8_t { kBatch, kRows, kColumns, kInner, kKeys = kInner, kDepth };

/// What does a product's multiply-adds.
enum class Multiplier : uint8_t {
  Threads,
  Warps,  ///< The matrix unit, for each warp.
  Quads,  ///< The matrix unit, in the background, for each four warps. It reads its right operand from scratch memory.
};

/// A value of such a product that the group holds in scratch memory, one step along each of two axes at a time.
struct Panel {
  ValueId value = 0;
  int outer = kRows;
  int inner = kInner;  ///< The axis that is summed over.
  bool is_inner_last = true;
  int width = 1;             ///< The elements that one copy moves.
  int buffers = 1;           ///< Some can fill while one is read.
  bool is_swizzled = false;  ///< It lies as quads read it.
};

struct Stage {
  enum class Kind : uint8_t {
    Map,      ///< No serial axes.
    Reduce,   ///< Stores after the serial axes.
    Scan,     ///< Stores at each point of its one serial axis.
    Scatter,  ///< Stores at each point of its serial axes, in order.
  };

  Kind kind = Kind::Map;
  std::vector<Axis> axes;
  int parallel = 0;  ///< This many axes come first and are independent. The others are serial.
  /// The axis along which neighbouring lanes lie: a vector's on a CPU, and threads on a GPU.
  int lane_axis = -1;
  int lanes = 1;  ///< Of a vector, on a CPU.
  std::vector<Value> values;
  std::vector<Store> stores;
  std::vector<NodeId> nodes;         ///< Those of the graph that it stores or does the arithmetic of.
  std::vector<Prefetch> prefetches;  ///< Made in the innermost loop.
  std::vector<Panel> panels;         ///< If there are any, the axes are ProductAxis.
  Multiplier multiplier = Multiplier::Threads;

  int rank() const { return static_cast<int>(axes.size()); }
  bool is_serial(int axis) const { return axis >= parallel; }
  bool uses_matrix_unit() const { return multiplier != Multiplier::Threads; }
  AxisSet serial_axes() const { return (AxisSet{1} << rank()) - (AxisSet{1} << parallel); }
  /// The elements along an axis that one pass through the body covers.
  int64_t step(int axis) const {
    return int64_t{axes[axis].unroll} * axes[axis].threads * (axis == lane_axis ? lanes : 1);
  }
  /// The product of the threads along some axes. Those along all of them are a team, which covers one step.
  int threads(AxisSet set = ~AxisSet{0}) const;
  Indices variables() const;
  /// The axis that follows a grid axis, or -1.
  int axis_on(int grid) const;
  /// The product of the extents of some axes.
  double points(AxisSet set = ~AxisSet{0}) const;
  /// Whether it is a reduction whose loops are nearly always skipped.
  bool rarely_loops() const;
  /// Roughly, the operations on elements that it does.
  double work() const;
};

struct GridAxis {
  int64_t extent = 1;
  int64_t tile = 1;

  int64_t tiles() const { return (extent + tile - 1) / tile; }
};

/// A flat piece of memory, as a finished kernel sees it.
struct Array {
  DType dtype = DType::F32;
  bool written = false;
  int64_t scratch_offset = -1;  ///< In bytes, or -1 for an argument.
  TensorId tensor = -1;         ///< Of an argument,
  int64_t offset = 0;           ///< which starts this many elements into it.
  bool is_fixed = false;
};

struct Kernel {
  std::vector<GridAxis> grid;  ///< A work item is one tile, and the last axis varies fastest.
  std::vector<Stage> stages;
  int threads = 1;  ///< In the group that runs each item.
  /// Its one stage follows no grid axis. Instead the grid counts the stage's steps, and deals one to each team.
  bool is_dealt = false;

  /// Once it is finished, each load and store has one index, and its `tensor` is one of these.
  std::vector<Array> arrays;
  int64_t scratch_bytes = 0;

  int64_t items() const;
  Index tile_number(int axis) const { return Index::variable(kFirstTile + axis, grid[axis].tiles()); }
};

/// A Sort, an AllReduce or a library's matrix product, which has no stages.
struct Call {
  struct Operand {
    TensorId tensor = -1;
    Index position;  ///< For a product, of element (i0, i1, i2) of a stack of matrices.
  };

  Op op;
  std::vector<Operand> operands;  ///< A product's third is its bias.
  TensorId result = -1;
  int64_t inner = 0;  ///< The length of a product's sums.
  NodeId node = 0;
};

using Step = std::variant<Kernel, Call>;

/// The axes that each value varies along. A reduction's result does not vary along the serial ones.
std::vector<AxisSet> dependences(const Stage& stage);
AxisSet dependence(const Index& index, const std::vector<AxisSet>& of_values);
/// The position of an element in a tensor that is stored whole.
Index address(const Tensor& tensor, const Indices& indices);

/// The value itself, or the one that it only widens.
ValueId before_widening(const Stage& stage, ValueId id);

/// Makes one dimension of a shape, or of its indices, the last.
template <class Item>
void move_to_end(std::vector<Item>& items, int position) {
  std::rotate(items.begin() + position, items.begin() + position + 1, items.end());
}

/// Calls `visit(tensor, indices, is_store)` for each load and store of a stage, which may be const.
template <class AnyStage, class Visit>
void for_each_access(AnyStage& stage, const Visit& visit) {
  for (auto& value : stage.values) {
    if (value.is(Value::Kind::Load)) visit(value.tensor, value.indices, false);
  }
  for (auto& store : stage.stores) visit(store.tensor, store.indices, true);
}

/// Calls `visit(tensor, is_store)` for each tensor that a step reads or writes.
template <class AnyStep, class Visit>
void for_each_tensor(AnyStep& step, const Visit& visit) {
  if (auto* call = std::get_if<Call>(&step)) {
    for (auto& operand : call->operands) visit(operand.tensor, false);
    visit(call->result, true);
    return;
  }
  for (auto& stage : std::get<Kernel>(step).stages) {
    for_each_access(stage, [&](auto& tensor, const Indices&, bool is_store) { visit(tensor, is_store); });
  }
}

/// Everything that decides the generated code, so that equal texts can share it.
std::string to_string(const Stage& stage);
std::string to_string(const Kernel& kernel);

}  // namespace tjit::tile
