#include "backends/cpu/dialect.hpp"

#include <fmt/format.h>

#include "backends/cpu/c_helpers.hpp"
#include "backends/cpu/c_sort.hpp"
#include "core/kernel/printer.hpp"
#include "core/support/format.hpp"

namespace tjit {
namespace {

using loop::Opcode;
using loop::Type;

constexpr std::string_view kHeader =
    R"(typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef unsigned long long u64;
typedef u16 f16; typedef float f32; typedef double f64; typedef _Bool boolean;
#define INLINE static inline __attribute__((always_inline))
// GCC 12 takes two functions for one if they differ only in whether a vector that they convert is signed.
#define KERNEL __attribute__((no_icf))
#ifdef __clang__
#define SHUFFLE(lanes, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#elif defined __AVX512F__
// GCC 12 takes some constant 512-bit shuffles for ones that stay within 128 bits, so it is not shown the constant.
#define SHUFFLE(lanes, a, b, ...) ({ lanes picks = {__VA_ARGS__}; __asm__("" : "+v"(picks)); __builtin_shuffle(a, b, picks); })
#else
#define SHUFFLE(lanes, a, b, ...) __builtin_shuffle(a, b, (lanes){__VA_ARGS__})
#endif
)";

std::string verb_of(const Phrase& phrase) {
  const loop::Instruction& instruction = phrase.instruction;
  switch (instruction.opcode) {
    case Opcode::Scale: return "scale";
    case Opcode::RsqrtEstimate: return "rsqrt_estimate";
    case Opcode::AddPairDot: return "add_pair_dot";
    case Opcode::Splat: return "splat";
    case Opcode::Load: return phrase.operand_types[0].is_vector() ? "gather" : "load";
    case Opcode::Store: return phrase.operand_types[0].is_vector() ? "scatter" : "store";
    default: return std::string(info(instruction.op).name);
  }
}

class CDialect final : public Dialect {
 public:
  explicit CDialect(InstructionSet set) : set_(set) {}

  std::string header() const override { return std::string(kHeader); }

  /// A vector of bools is a bit mask under AVX-512, and otherwise 32 set or clear bits a lane.
  std::string vector_type(Type type, Prelude& prelude) const override {
    std::string name = fmt::format("{}x{}", name_of(type.dtype), type.lanes);
    if (type.dtype == DType::Bool && set_ == InstructionSet::Avx512) {
      prelude.add(fmt::format("typedef u{} {};", type.lanes, name));
      return name;
    }
    if (type.dtype == DType::Bool) type.dtype = DType::I32;
    prelude.add(
        fmt::format("typedef {} {} __attribute__((vector_size({})));", name_of(type.dtype), name, type.bytes()));
    return name;
  }

  std::string opening(std::string_view name, const loop::Function& function) const override {
    std::string text =
        fmt::format("KERNEL void {}(void* const* arguments, long begin, long end, char* scratch) {{\n", name);
    int slot = 0;
    for (const loop::Memory& memory : function.memories) {
      if (!memory.is_argument()) break;
      text += fmt::format("  {0}{1}* m{2} = arguments[{2}];\n", memory.written ? "" : "const ", name_of(memory.dtype),
                          slot++);
    }
    for (int scalar = 0; scalar < function.scalar_arguments; ++scalar)
      text += fmt::format("  u64 s{} = (u64)arguments[{}];\n", scalar, slot++);
    return text;
  }

  std::string spell(const Phrase& phrase, Prelude& prelude) const override {
    const loop::Instruction& instruction = phrase.instruction;
    const Type type = instruction.type;
    const std::vector<std::string>& operands = phrase.operands;
    switch (instruction.opcode) {
      case Opcode::FirstItem: return "begin";
      case Opcode::EndItem: return "end";
      case Opcode::Sequence: return sequence(instruction, prelude);
      case Opcode::Extract: return fmt::format("{}[{}]", operands[0], instruction.number);
      case Opcode::Prefetch: return fmt::format("__builtin_prefetch({}, 0, 2)", phrase.address);
      case Opcode::Shuffle:
        return fmt::format("SHUFFLE({}, {}, {}, {})",
                           vector_type({bytes_of(type.dtype) == 8 ? DType::I64 : DType::I32, type.lanes}, prelude),
                           operands[0], operands[1], fmt::join(instruction.lanes, ", "));
      default: return call_helper(phrase, prelude);
    }
  }

  SortKernel sort_kernel(const op::Sort& sort, const TensorType& keys, Prelude& prelude) const override {
    return c_sort_kernel(*this, register_bytes_of(set_), sort, keys, prelude);
  }

 private:
  std::string type_name(Type type, Prelude& prelude) const {
    return type.is_vector() ? vector_type(type, prelude) : std::string(scalar_type_name(type.dtype));
  }

  std::string sequence(const loop::Instruction& instruction, Prelude& prelude) const {
    const std::string type = vector_type(instruction.type, prelude);
    const bool is_mask = instruction.type.dtype == DType::Bool;
    if (!is_mask || set_ != InstructionSet::Avx512)
      return fmt::format("{}({}){{{}}}", is_mask ? "-" : "", type, fmt::join(instruction.lanes, ", "));
    int64_t bits = 0;
    for (size_t lane = 0; lane < instruction.lanes.size(); ++lane) bits |= instruction.lanes[lane] << lane;
    return fmt::format("{:#x}", bits);
  }

  /// Defines a function for the instruction and these types, and calls it.
  std::string call_helper(const Phrase& phrase, Prelude& prelude) const {
    const loop::Instruction& instruction = phrase.instruction;
    const bool is_store = instruction.opcode == Opcode::Store;
    const std::string result = type_name(instruction.type, prelude);
    std::string name = verb_of(phrase) + "_" + result;
    std::string aliases = fmt::format("typedef {} R;", result);
    std::vector<std::string> parameters;
    std::vector<std::string> arguments;
    if (instruction.memory >= 0) {
      parameters.push_back(fmt::format("{}{}* p", is_store ? "" : "const ", name_of(instruction.type.dtype)));
      arguments.push_back(phrase.address);
    }
    for (size_t slot = 0; slot < phrase.operands.size(); ++slot) {
      if (slot == 0 && instruction.memory >= 0 && !phrase.operand_types[0].is_vector()) continue;
      const std::string type = type_name(phrase.operand_types[slot], prelude);
      if (type != result && instruction.opcode != Opcode::Splat && !name.ends_with(type)) name += "_" + type;
      if (slot == 0) aliases += fmt::format(" typedef {} A;", type);
      parameters.push_back(fmt::format("{} {}", type, "abc"[slot]));
      arguments.push_back(phrase.operands[slot]);
    }
    if (prelude.is_new(name)) {
      std::string body = native_body(set_, phrase, prelude);
      if (body.empty()) body = portable_body(set_, phrase, prelude);
      prelude.add(fmt::format("INLINE {} {}({}) {{\n  {}\n  {}\n}}", is_store ? "void" : result, name,
                              fmt::join(parameters, ", "), aliases, body));
    }
    return fmt::format("{}({})", name, fmt::join(arguments, ", "));
  }

  InstructionSet set_;
};

}  // namespace

const Dialect& c_dialect(const Target& target) {
  static const CDialect avx512(InstructionSet::Avx512);
  static const CDialect avx2(InstructionSet::Avx2);
  static const CDialect sse2(InstructionSet::Sse2);
  static const CDialect neon(InstructionSet::Neon);
  if (target.name == "neon") return neon;
  return target.name.starts_with("avx512") ? avx512 : (target.name == "avx2" ? avx2 : sse2);
}

}  // namespace tjit
