#include "backends/cuda/dialect.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backends/cuda/sort.hpp"
#include "core/kernel/printer.hpp"
#include "core/support/error.hpp"

namespace tjit {
namespace {

using loop::Opcode;

constexpr std::string_view kHeader = R"(typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef unsigned short f16;
typedef float f32;
typedef double f64;
typedef bool boolean;
)";

constexpr std::string_view kScratch = "  extern __shared__ __align__(16) char scratch[];\n";

constexpr const char* kBitcast = R"(template <class To, class From> __device__ __forceinline__ To bitcast(From from) {
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}
)";

constexpr const char* kWiden = R"(__device__ __forceinline__ f32 widen(f16 x) {
  f32 y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
  return y;
}
)";

constexpr const char* kNarrow = R"(__device__ __forceinline__ f16 narrow(f32 x) {
  f16 y;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));
  return y;
}
)";

std::string signature(std::string_view name, int threads, const std::vector<std::string>& parameters) {
  return fmt::format("extern \"C\" __global__ void __launch_bounds__({}) {}({}) {{\n", threads, name,
                     fmt::join(parameters, ", "));
}

std::string spell_map(const Phrase& phrase, Prelude& prelude) {
  const ScalarOp op = phrase.instruction.op;
  const DType dtype = phrase.instruction.type.dtype;
  if (op == ScalarOp::Bitcast) {
    prelude.add(kBitcast);
    // A constant operand is spelled as a literal, which C++ may give a type of another size.
    return fmt::format("bitcast<{}, {}>({})", scalar_type_name(dtype), scalar_type_name(phrase.operand_types[0].dtype),
                       phrase.operands[0]);
  }
  if (op == ScalarOp::Cast) {
    prelude.add(dtype == DType::F16 ? kNarrow : kWiden);
    return fmt::format("{}({})", dtype == DType::F16 ? "narrow" : "widen", phrase.operands[0]);
  }
  return fmt::format("{}{}({})", info(op).name, dtype == DType::F32 ? "f" : "", fmt::join(phrase.operands, ", "));
}

class CudaDialect : public Dialect {
 public:
  std::string header() const override { return std::string(kHeader); }

  std::string vector_type(loop::Type type, Prelude& prelude) const override {
    std::string name = fmt::format("{}x{}", scalar_type_name(type.dtype), type.lanes);
    prelude.add(fmt::format("struct __align__({}) {} {{ {} lane[{}]; }};\n", type.bytes(), name,
                            scalar_type_name(type.dtype), type.lanes));
    return name;
  }

  std::string opening(std::string_view name, const loop::Function& function) const override {
    // __restrict__ would let the compiler move an access to the other side of a barrier.
    const bool has_barrier = std::ranges::any_of(function.instructions, [](const loop::Instruction& instruction) {
      return instruction.opcode == Opcode::Barrier;
    });
    std::vector<std::string> parameters;
    for (const loop::Memory& memory : function.memories) {
      if (!memory.is_argument()) break;
      parameters.push_back(fmt::format("{}{}* {}m{}", memory.written ? "" : "const ", scalar_type_name(memory.dtype),
                                       memory.written && has_barrier ? "" : "__restrict__ ", parameters.size()));
    }
    for (int i = 0; i < function.scalar_arguments; ++i) parameters.push_back(fmt::format("u64 s{}", i));
    return signature(name, function.threads, parameters).append(function.scratch_bytes > 0 ? kScratch : "");
  }

  std::string spell(const Phrase& phrase, Prelude& prelude) const override {
    const loop::Instruction& instruction = phrase.instruction;
    const std::vector<std::string>& operands = phrase.operands;
    const auto vector = [&] { return vector_type(instruction.type, prelude); };
    switch (instruction.opcode) {
      case Opcode::FirstItem: return "(i32)blockIdx.x";
      case Opcode::Thread: return "(i32)threadIdx.x";
      case Opcode::Barrier: return "__syncthreads()";
      case Opcode::Exchange: return fmt::format("__shfl_xor_sync(~0u, {}, {})", operands[0], instruction.number);
      case Opcode::Map: return spell_map(phrase, prelude);
      case Opcode::Load: return fmt::format("*(const {}*)({})", vector(), phrase.address);
      case Opcode::Store: return fmt::format("*({}*)({}) = {}", vector(), phrase.address, operands[1]);
      case Opcode::Extract: return fmt::format("{}.lane[{}]", operands[0], instruction.number);
      case Opcode::Assemble: return fmt::format("{}{{{{{}}}}}", vector(), fmt::join(operands, ", "));
      default: bug("an instruction for CPUs reached the CUDA dialect");
    }
  }

  SortKernel sort_kernel(const op::Sort& sort, const TensorType& keys, Prelude& prelude) const override {
    return cuda_sort_kernel(sort, keys, prelude);
  }
};

}  // namespace

const Dialect& cuda_dialect() {
  static const CudaDialect dialect;
  return dialect;
}

}  // namespace tjit
