#pragma once

#include <cstdint>
#include <vector>

#include "core/graph/scalar_op.hpp"

/// The loop IR: what one thread does, with every decision made. It prints as C or CUDA, an instruction a line.
namespace tjit::loop {

/// An instruction's position in its function, and the value that it gives.
using Reg = int;
constexpr Reg kNone = -1;

/// Arithmetic is on bool and the 32- and 64-bit dtypes. I8, I16, U8, U16 and F16 are only moved and cast.
struct Type {
  DType dtype = DType::I32;
  int lanes = 1;

  bool is_vector() const { return lanes > 1; }
  int bytes() const { return lanes * bytes_of(dtype); }
  bool operator==(const Type&) const = default;
};

enum class Opcode : uint8_t {
  Constant,   ///< `constant`, in every lane.
  Sequence,   ///< A vector of the integers or bools in `lanes`.
  Argument,   ///< The scalar argument numbered `number`: a u64.
  FirstItem,  ///< The thread's first work item: an i64 on a CPU, an i32 on a GPU, where it is the only one.
  EndItem,    ///< One past its last, on a CPU.
  Thread,     ///< Its i32 position in its group, on a GPU.

  /// `op` as C does it, on operands of equal lanes. Max is `a > b ? a : b`, and Min alike. Div and Fmod of integers
  /// truncate. Undefined cases never arise: bad shifts, division by zero, or a float cast to too small an integer.
  Map,
  Scale,          ///< AVX-512 only: a * 2^b.
  RsqrtEstimate,  ///< AVX-512 only: right to 14 bits.
  AddPairDot,     ///< AVX-512 BF16 only: the PairDot of a and b, plus c.

  // For a GPU with a matrix unit, on f32.
  MaxOrNan,
  Exp2Estimate,  ///< Right to 2 ulp, and flushes subnormals if `number` is 1.
  ToTf32,        ///< Rounds, and gives a u32.
  ToHalves,      ///< Rounds two operands to `constant.dtype`, and gives a u32 with the first in its low half.
  /// The warp multiplies 16 rows by 8 columns of `constant.dtype`. From this thread's four words of the left fragment,
  /// two of the right and four sums, it gives four sums.
  MatrixStep,
  /// The warp reads four 8 x 8 blocks of halves, and gives each thread a word of each. A thread names the row, at the
  /// same place as Load, that is its position among those 32. If `constant` is true, each block is transposed.
  LoadFragments,
  Address,  ///< Of the same place as Load, as a u64.

  Splat,     ///< A scalar in every lane.
  Shuffle,   ///< Picks `lanes` from two vectors of one type, laid end to end.
  Extract,   ///< Lane `number`.
  Assemble,  ///< A vector from one operand a lane.
  Exchange,  ///< The operand of the thread whose position is this one's xor `number`. The whole warp takes part.

  /// From `memory`, at operands[0] + `number` elements; zero where the bool operands[1], if there is one, is false.
  /// A scalar position gives consecutive lanes, which on a GPU are aligned to their whole size.
  Load,
  /// operands[1] to the same place, where operands[2], if there is one, is true.
  Store,
  Prefetch,  ///< On a CPU: the same place, which need not exist, will soon be read.

  Variable,  ///< Starts as its operand.
  Read,      ///< The variable's value now.
  Assign,    ///< Sets the variable operands[0] to operands[1].

  /// Runs `body` with its own value counting from operands[0] up to, and without, operands[1]. A `number` other than 0
  /// is how far a GPU's compiler should unroll it.
  Loop,
  If,       ///< Runs `body` if its operand is true.
  Block,    ///< Runs `body`.
  Barrier,  ///< Waits for the whole group.
  /// Starts to copy a `type` from the Address operands[1] to scratch memory, or zeros where operands[2] is false.
  StartCopy,
  EndBatch,      ///< The copies started since the last one are a batch.
  AwaitBatches,  ///< Until at most `number` of this thread's are unfinished.
  ShowToQuads,   ///< What this thread has put in scratch memory, quads may read after the next Barrier.
  PrepareQuad,   ///< Quad steps from here on may use the operands.
  /// The quad starts to multiply 64 rows by 16 terms of `constant.dtype`. The right operand starts operands[1] bytes
  /// after
  /// the same place as Load. The left is this thread's next four operands, and the rest are the variables of its sums.
  StartQuadStep,
  EndQuadBatch,
  AwaitQuadBatches,  ///< Until at most `number` are unfinished, after which the operands, variables, may be used.
  AwaitLaunches,     ///< Until the kernels ahead of this one have ended. Only fixed memory may be touched before it.
  AllowLaunch,       ///< The next kernel may start, and wait for this one by itself.
};

/// What a StartQuadStep has in `lanes`: the lines of its right operand, whether that is transposed, and whether the
/// sums are added to.
enum QuadSetting : uint8_t { kQuadLines, kQuadTransposes, kQuadAdds };

struct Instruction {
  Opcode opcode = Opcode::Constant;
  Type type;  ///< Of the result; for a Store, of the value stored.
  std::vector<Reg> operands;
  ScalarOp op = ScalarOp::Cast;
  Scalar constant;
  int memory = -1;
  int64_t number = 0;
  std::vector<int64_t> lanes;
  std::vector<Reg> body;

  bool operator==(const Instruction&) const = default;
};

/// An array that a function uses: a pointer argument, or a part of the group's scratch memory.
struct Memory {
  DType dtype = DType::F32;
  bool written = false;
  int64_t scratch_offset = -1;  ///< In bytes, aligned to 64.
  bool is_fixed = false;

  bool is_argument() const { return scratch_offset < 0; }
};

struct Function {
  std::vector<Memory> memories;  ///< The arguments come first. One that is written overlaps no other.
  int scalar_arguments = 0;
  int threads = 1;
  int64_t scratch_bytes = 0;
  std::vector<Instruction> instructions;
  std::vector<Reg> body;
};

}  // namespace tjit::loop
