#include "backends/cuda/ptx.hpp"

#include <fmt/format.h>

#include "core/support/error.hpp"
#include "core/support/format.hpp"

namespace tjit::cuda {
namespace {

using loop::Opcode;

/// `RESULT NAME(PARAMETERS)`, whose result is called `y`.
struct Wrapper {
  std::string result;
  std::string name;
  std::string parameters;
  std::string statement;
};

constexpr std::string_view kFourResults =
    R"("={0}"(y.lane[0]), "={0}"(y.lane[1]), "={0}"(y.lane[2]), "={0}"(y.lane[3]))";

Wrapper matrix_step(DType dtype) {
  const std::string_view type = dtype == DType::F32 ? "tf32" : name_of(dtype);
  return {"f32x4", fmt::format("multiply_{}", type),
          "u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1, f32 c0, f32 c1, f32 c2, f32 c3",
          fmt::format(R"(asm volatile("mma.sync.aligned.m16n8k{0}.row.col.f32.{1}.{1}.f32 )"
                      R"({{%0, %1, %2, %3}}, {{%4, %5, %6, %7}}, {{%8, %9}}, {{%10, %11, %12, %13}};" : {2} : )"
                      R"("r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1), "f"(c0), "f"(c1), "f"(c2), "f"(c3)))",
                      dtype == DType::F32 ? 8 : 16, type, fmt::format(kFourResults, 'f'))};
}

Wrapper load_fragments(bool transposes) {
  return {"u32x4", transposes ? "load_turned_fragments" : "load_fragments", "const void* row",
          fmt::format(R"(asm volatile("ldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {{%0, %1, %2, %3}}, [%4];" : {} : )"
                      R"("r"((u32)__cvta_generic_to_shared(row)) : "memory"))",
                      transposes ? ".trans" : "", fmt::format(kFourResults, 'r'))};
}

/// Whole vectors bypass the first-level cache. Smaller pieces are of windows, which overlap.
Wrapper start_copy(int bytes) {
  return {
      "void", fmt::format("start_copy_{}", bytes), "void* to, u64 from, boolean is_present = true",
      fmt::format(R"(asm volatile("cp.async.{0}.shared.global [%0], [%1], %2, %3;" :: )"
                  R"("r"((u32)__cvta_generic_to_shared(to)), "l"(from), "n"({1}), "r"(is_present * {1}) : "memory"))",
                  bytes == 16 ? "cg" : "ca", bytes)};
}

Wrapper wrapper_of(const loop::Instruction& instruction) {
  const DType named = instruction.constant.dtype;
  switch (instruction.opcode) {
    case Opcode::Map:
      if (instruction.type.dtype == DType::F16)
        return {"f16", "narrow", "f32 x", R"(asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)))"};
      return {"f32", "widen", "f16 x", R"(asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)))"};
    case Opcode::MaxOrNan:
      return {"f32", "max_or_nan", "f32 a, f32 b", R"(asm("max.NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b)))"};
    case Opcode::Exp2Estimate:
      return {"f32", "estimate_exp2", "f32 x", R"(asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x)))"};
    case Opcode::ToTf32: return {"u32", "to_tf32", "f32 x", R"(asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(y) : "f"(x)))"};
    case Opcode::ToHalves:
      return {"u32", fmt::format("to_{}_pair", name_of(named)), "f32 low, f32 high",
              fmt::format(R"(asm("cvt.rn.{}x2.f32 %0, %1, %2;" : "=r"(y) : "f"(high), "f"(low)))", name_of(named))};
    case Opcode::MatrixStep: return matrix_step(named);
    case Opcode::LoadFragments: return load_fragments(instruction.constant.bits != 0);
    case Opcode::StartCopy: return start_copy(instruction.type.bytes());
    case Opcode::EndBatch: return {"void", "end_batch", "", R"(asm volatile("cp.async.commit_group;" ::: "memory"))"};
    case Opcode::AwaitBatches:
      return {"void", fmt::format("await_all_but_{}", instruction.number), "",
              fmt::format(R"(asm volatile("cp.async.wait_group %0;" :: "n"({}) : "memory"))", instruction.number)};
    default: bug("an instruction for CPUs reached the CUDA dialect");
  }
}

}  // namespace

std::string spell_in_ptx(const Phrase& phrase, Prelude& prelude) {
  const auto [result, name, parameters, statement] = wrapper_of(phrase.instruction);
  const std::string body =
      result == "void" ? statement + ";" : fmt::format("{} y;\n  {};\n  return y;", result, statement);
  prelude.add(fmt::format("__device__ __forceinline__ {} {}({}) {{\n  {}\n}}\n", result, name, parameters, body));
  std::vector<std::string> arguments = phrase.operands;
  if (!phrase.address.empty()) arguments[0] = phrase.address;
  return fmt::format("{}({})", name, fmt::join(arguments, ", "));
}

}  // namespace tjit::cuda
