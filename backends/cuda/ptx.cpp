#include "backends/cuda/ptx.hpp"

#include <fmt/format.h>

#include <algorithm>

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

/// `pattern` for each number from `first` up to `end`.
std::string for_each(std::string_view pattern, size_t first, size_t end) {
  std::vector<std::string> items;
  for (size_t number = first; number < end; ++number) items.push_back(fmt::format(fmt::runtime(pattern), number));
  return fmt::format("{}", fmt::join(items, ", "));
}

/// Naming the operands keeps the compiler from computing them later.
Wrapper prepare_quad(const std::vector<loop::Type>& operands) {
  const size_t words = std::ranges::count(operands, DType::U32, &loop::Type::dtype);
  const std::string_view comma = words < operands.size() ? ", " : "";
  const auto both = [&](std::string_view word, std::string_view sum) {
    return fmt::format("{}{}{}", for_each(word, 0, words), comma, for_each(sum, words, operands.size()));
  };
  return {
      "void", "prepare_quad", both("u32 a{}", "f32 d{}"),
      fmt::format(R"(asm volatile("wgmma.fence.sync.aligned;" :: {} : "memory"))", both(R"("r"(a{}))", R"("f"(d{}))"))};
}

/// How the matrix unit finds a swizzled array at `right + offset`. The fields count in 16 bytes.
std::string descriptor(int64_t lines, bool is_transposed) {
  const int64_t to_next_piece_of_line = is_transposed ? lines * 8 : 1;
  constexpr uint64_t kToNextEightLines = 64;
  constexpr uint64_t kSwizzleOf128Bytes = 1;
  return fmt::format("(u32)((u32)__cvta_generic_to_shared(right) / 16 + offset / 16 + {:#x}u) | {:#x}ull",
                     to_next_piece_of_line << 16, kToNextEightLines << 32 | kSwizzleOf128Bytes << 62);
}

Wrapper start_quad_step(const loop::Instruction& instruction) {
  const size_t sums = instruction.operands.size() - 6;
  const std::string_view type = name_of(instruction.constant.dtype);
  const int64_t lines = instruction.lanes[loop::kQuadLines];
  const bool is_transposed = instruction.lanes[loop::kQuadTransposes] != 0;
  const bool adds = instruction.lanes[loop::kQuadAdds] != 0;
  const std::string text = fmt::format(
      "wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {{{2}}}, {{{3}}}, %{4}, %{5}, 1, 1, %{6};", 2 * sums, type,
      for_each("%{}", 0, sums), for_each("%{}", sums, sums + 4), sums + 4, sums + 5, sums + 6);
  const std::string outputs = for_each(adds ? R"("+f"(d{}))" : R"("=f"(d{}))", 0, sums);
  const std::string inputs = fmt::format(R"({}, "l"({}), "n"({:d}), "n"({:d}))", for_each(R"("r"(a{}))", 0, 4),
                                         descriptor(lines, is_transposed), adds, is_transposed);
  return {
      "void", fmt::format("start_quad_{}_{}{}{}", type, lines, is_transposed ? "_turned" : "", adds ? "" : "_afresh"),
      fmt::format("const void* right, i32 offset, {}, {}", for_each("u32 a{}", 0, 4), for_each("f32& d{}", 0, sums)),
      fmt::format(R"(asm volatile("{}" : {} : {} : "memory"))", text, outputs, inputs)};
}

/// Naming the sums keeps the compiler from using them earlier.
Wrapper await_quad_batches(size_t sums, int64_t pending) {
  return {"void", fmt::format("await_quad_all_but_{}", pending), for_each("f32& d{}", 0, sums),
          fmt::format(R"(asm volatile("wgmma.wait_group.sync.aligned %{};" : {} : "n"({}) : "memory"))", sums,
                      for_each(R"("+f"(d{}))", 0, sums), pending)};
}

/// An instruction with no operands that orders others.
Wrapper ordering(std::string name, std::string_view instruction) {
  return {"void", std::move(name), "", fmt::format(R"(asm volatile("{};" ::: "memory"))", instruction)};
}

Wrapper wrapper_of(const Phrase& phrase) {
  const loop::Instruction& instruction = phrase.instruction;
  const DType named = instruction.constant.dtype;
  switch (instruction.opcode) {
    case Opcode::Map:
      if (instruction.type.dtype == DType::F16)
        return {"f16", "narrow", "f32 x", R"(asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)))"};
      return {"f32", "widen", "f16 x", R"(asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)))"};
    case Opcode::MaxOrNan:
      return {"f32", "max_or_nan", "f32 a, f32 b", R"(asm("max.NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b)))"};
    case Opcode::Exp2Estimate:
      if (instruction.number == 0)
        return {"f32", "estimate_exp2", "f32 x", R"(asm("ex2.approx.f32 %0, %1;" : "=f"(y) : "f"(x)))"};
      return {"f32", "estimate_normal_exp2", "f32 x", R"(asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x)))"};
    case Opcode::ToTf32: return {"u32", "to_tf32", "f32 x", R"(asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(y) : "f"(x)))"};
    case Opcode::ToHalves:
      return {"u32", fmt::format("to_{}_pair", name_of(named)), "f32 low, f32 high",
              fmt::format(R"(asm("cvt.rn.{}x2.f32 %0, %1, %2;" : "=r"(y) : "f"(high), "f"(low)))", name_of(named))};
    case Opcode::MatrixStep: return matrix_step(named);
    case Opcode::LoadFragments: return load_fragments(instruction.constant.bits != 0);
    case Opcode::StartCopy: return start_copy(instruction.type.bytes());
    case Opcode::ShowToQuads: return ordering("show_to_quads", "fence.proxy.async.shared::cta");
    case Opcode::PrepareQuad: return prepare_quad(phrase.operand_types);
    case Opcode::StartQuadStep: return start_quad_step(instruction);
    case Opcode::EndQuadBatch: return ordering("end_quad_batch", "wgmma.commit_group.sync.aligned");
    case Opcode::AwaitQuadBatches: return await_quad_batches(phrase.operands.size(), instruction.number);
    case Opcode::EndBatch: return ordering("end_batch", "cp.async.commit_group");
    case Opcode::AwaitBatches:
      return {"void", fmt::format("await_all_but_{}", instruction.number), "",
              fmt::format(R"(asm volatile("cp.async.wait_group %0;" :: "n"({}) : "memory"))", instruction.number)};
    default: bug("an instruction for CPUs reached the CUDA dialect");
  }
}

}  // namespace

std::string spell_in_ptx(const Phrase& phrase, Prelude& prelude) {
  const auto [result, name, parameters, statement] = wrapper_of(phrase);
  const std::string body =
      result == "void" ? statement + ";" : fmt::format("{} y;\n  {};\n  return y;", result, statement);
  prelude.add(fmt::format("__device__ __forceinline__ {} {}({}) {{\n  {}\n}}\n", result, name, parameters, body));
  std::vector<std::string> arguments = phrase.operands;
  if (!phrase.address.empty()) arguments[0] = phrase.address;
  return fmt::format("{}({})", name, fmt::join(arguments, ", "));
}

}  // namespace tjit::cuda
