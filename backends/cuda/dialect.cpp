#include "backends/cuda/dialect.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backends/cuda/ptx.hpp"
#include "backends/cuda/sort.hpp"
#include "core/kernel/printer.hpp"
#include "core/support/format.hpp"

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

__device__ __forceinline__ void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

__device__ __forceinline__ void allow_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}
)";

constexpr std::string_view kScratch = "  extern __shared__ __align__(1024) char scratch[];\n";

constexpr const char* kBitcast = R"(template <class To, class From> __device__ __forceinline__ To bitcast(From from) {
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}
)";

std::string spell_map(const Phrase& phrase, Prelude& prelude) {
  const ScalarOp op = phrase.instruction.op;
  const DType dtype = phrase.instruction.type.dtype;
  if (op == ScalarOp::Bitcast) {
    prelude.add(kBitcast);
    // A constant operand is spelled as a literal, which C++ may give a type of another size.
    return fmt::format("bitcast<{}, {}>({})", scalar_type_name(dtype), scalar_type_name(phrase.operand_types[0].dtype),
                       phrase.operands[0]);
  }
  if (op == ScalarOp::Cast) return cuda::spell_in_ptx(phrase, prelude);
  return fmt::format("{}{}({})", info(op).name, dtype == DType::F32 ? "f" : "", fmt::join(phrase.operands, ", "));
}

/// A vector of narrow elements is held as words, or the compiler would load them one by one.
int lanes_in_word(loop::Type type) { return type.bytes() < 4 ? 1 : std::max(4 / bytes_of(type.dtype), 1); }

std::string spell_extract(const Phrase& phrase) {
  const int64_t lane = phrase.instruction.number;
  const int packed = lanes_in_word(phrase.operand_types[0]);
  const std::string word = fmt::format("{}.lane[{}]", phrase.operands[0], lane / packed);
  return packed == 1 ? word
                     : fmt::format("({})({} >> {})", scalar_type_name(phrase.instruction.type.dtype), word,
                                   lane % packed * 32 / packed);
}

std::string spell_words(const Phrase& phrase) {
  const int packed = lanes_in_word(phrase.instruction.type);
  if (packed == 1) return fmt::format("{}", fmt::join(phrase.operands, ", "));
  std::string words;
  for (int lane = 0; lane < std::ssize(phrase.operands); ++lane) {
    words += lane == 0 ? "" : lane % packed == 0 ? ", " : " | ";
    words += fmt::format("(u32)(u{}){} << {}", 32 / packed, phrase.operands[lane], lane % packed * 32 / packed);
  }
  return words;
}

class CudaDialect : public Dialect {
 public:
  std::string header() const override { return std::string(kHeader); }

  std::string vector_type(loop::Type type, Prelude& prelude) const override {
    std::string name = fmt::format("{}x{}", scalar_type_name(type.dtype), type.lanes);
    const int packed = lanes_in_word(type);
    prelude.add(fmt::format("struct __align__({}) {} {{ {} lane[{}]; }};\n", type.bytes(), name,
                            packed > 1 ? "u32" : scalar_type_name(type.dtype), type.lanes / packed));
    return name;
  }

  std::string opening(std::string_view name, const loop::Function& function) const override {
    std::vector<std::string> parameters;
    for (const loop::Memory& memory : function.memories) {
      if (!memory.is_argument()) break;
      // With __restrict__ on any of them, the compiler may move a load past the wait for earlier kernels.
      parameters.push_back(
          fmt::format("{}{}* m{}", memory.written ? "" : "const ", scalar_type_name(memory.dtype), parameters.size()));
    }
    for (int i = 0; i < function.scalar_arguments; ++i) parameters.push_back(fmt::format("u64 s{}", i));
    return fmt::format("extern \"C\" __global__ void __launch_bounds__({}) {}({}) {{\n{}", function.threads, name,
                       fmt::join(parameters, ", "), function.scratch_bytes > 0 ? kScratch : "");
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
      case Opcode::AwaitLaunches: return "await_earlier_kernels()";
      case Opcode::AllowLaunch: return "allow_next_kernel()";
      case Opcode::Address: return fmt::format("(u64)({})", phrase.address);
      case Opcode::Load:
        return fmt::format(
            fmt::runtime(operands.size() > 1 ? "{2} ? *(const {0}*)({1}) : {0}{{}}" : "*(const {}*)({})"), vector(),
            phrase.address, operands.back());
      case Opcode::Store: return fmt::format("*({}*)({}) = {}", vector(), phrase.address, operands[1]);
      case Opcode::Extract: return spell_extract(phrase);
      case Opcode::Assemble: return fmt::format("{}{{{{{}}}}}", vector(), spell_words(phrase));
      case Opcode::MatrixStep:
      case Opcode::LoadFragments: vector(); [[fallthrough]];
      default: return cuda::spell_in_ptx(phrase, prelude);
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
