#include <fmt/format.h>

#include "backends/cpu/c_helpers.hpp"
#include "core/kernel/printer.hpp"
#include "core/support/error.hpp"

namespace tjit {
namespace {

using loop::Opcode;
using loop::Type;
using enum ScalarOp;

/// For machines with no instruction for it. Multiplying by 2^112 moves the exponent, and normalises a subnormal.
constexpr std::string_view kHalfConversions = R"(static f32 from_half(f16 half) {
  union { u32 bits; f32 real; } u = {(half & 0x7fffu) << 13};
  if (u.bits >= 0x0f800000u) u.bits |= 0x7f800000u; else u.real *= 0x1p112f;
  u.bits |= (half & 0x8000u) << 16;
  return u.real;
}
static f16 to_half(f32 real) {
  union { f32 real; u32 bits; } u = {real};
  const u32 sign = u.bits >> 16 & 0x8000u;
  u.bits &= 0x7fffffffu;
  if (u.bits >= 0x47800000u) return sign | (u.bits > 0x7f800000u ? 0x7e00u : 0x7c00u);
  if (u.bits >= 0x38800000u) return sign | (u.bits - 0x38000000u + 0xfffu + (u.bits >> 13 & 1u)) >> 13;
  u.real += 0.5f;
  return sign | (u.bits - 0x3f000000u);
})";

class Portable {
 public:
  Portable(InstructionSet set, const Phrase& phrase, Prelude& prelude)
      : phrase_(phrase),
        type_(phrase.instruction.type),
        has_bit_masks_(set == InstructionSet::Avx512),
        prelude_(prelude) {}

  std::string body() const {
    switch (phrase_.instruction.opcode) {
      case Opcode::Map: return map(phrase_.instruction.op);
      case Opcode::Splat: return splat();
      case Opcode::Load:
      case Opcode::Store: return access();
      default: bug("an instruction that C cannot spell");
    }
  }

 private:
  std::string each_lane(const std::string& statement) const {
    return fmt::format("for (int l = 0; l < {}; ++l) {};", type_.lanes, statement);
  }
  std::string lane_is_set(char mask) const {
    return fmt::format(fmt::runtime(has_bit_masks_ ? "({} >> l & 1)" : "{}[l]"), mask);
  }
  /// The signed integers of the same shape as a vector, as M.
  static std::string integers_like(Type type) {
    return fmt::format("typedef i{} M __attribute__((vector_size({}))); ", 8 * bytes_of(type.dtype), type.bytes());
  }

  std::string splat() const {
    if (type_.dtype == DType::Bool) return has_bit_masks_ ? "return -(i32)a;" : "return (R){0} - (i32)a;";
    return fmt::format("return (R){{{}}};", fmt::join(std::vector<char>(type_.lanes, 'a'), ", "));
  }

  std::string call(const std::string& function) const {
    std::vector<std::string> arguments;
    for (size_t slot = 0; slot < phrase_.operands.size(); ++slot)
      arguments.push_back(fmt::format("{}{}", "abc"[slot], type_.is_vector() ? "[l]" : ""));
    const std::string value = fmt::format("{}({})", function, fmt::join(arguments, ", "));
    return type_.is_vector() ? fmt::format("R r = {{0}}; {} return r;", each_lane("r[l] = " + value))
                             : fmt::format("return {};", value);
  }

  std::string blend(const std::string& mask, char chosen, char otherwise) const {
    return integers_like(type_) +
           fmt::format("M m = {}; return (R)(((M){} & m) | ((M){} & ~m));", mask, chosen, otherwise);
  }

  std::string map(ScalarOp op) const {
    const DType from = phrase_.operand_types[0].dtype;
    if (op == Bitcast) return "union { A from; R to; } u = {a}; return u.to;";
    if (op == Cast && (from == DType::F16 || type_.dtype == DType::F16)) {
      prelude_.add(std::string(kHalfConversions));
      return call(from == DType::F16 ? "from_half" : "to_half");
    }
    if (op == Cast) return "return __builtin_convertvector(a, R);";
    if (is_comparison(op)) {
      if (!has_bit_masks_) return fmt::format("return __builtin_convertvector(a {} b, R);", comparison_operator(op));
      return fmt::format("R r = 0; {} return r;",
                         each_lane(fmt::format("r |= (a[l] {} b[l]) << l", comparison_operator(op))));
    }
    if (op == Select) {
      return has_bit_masks_ ? each_lane(fmt::format("if {} c[l] = b[l]", lane_is_set('a'))) + " return c;"
                            : blend("__builtin_convertvector(a, M)", 'b', 'c');
    }
    if (op == Max || op == Min) return blend(op == Max ? "(M)(a > b)" : "(M)(a < b)", 'a', 'b');
    if (op == Abs && type_.is_vector()) return integers_like(type_) + "return (R)((M)a & ~(M)-(R){0});";
    return call(fmt::format("__builtin_{}{}", info(op).name, type_.dtype == DType::F32 ? "f" : ""));
  }

  std::string access() const {
    const bool is_load = phrase_.instruction.opcode == Opcode::Load;
    const bool is_masked = phrase_.operands.size() == (is_load ? 2U : 3U);
    const bool is_scattered = phrase_.operand_types[0].is_vector();
    if (!is_masked && !is_scattered) {
      return fmt::format("typedef {} U __attribute__((vector_size({}), aligned(1))); {}", name_of(type_.dtype),
                         type_.bytes(), is_load ? "return *(const U*)p;" : "*(U*)p = b;");
    }
    if (is_load && !is_masked) {
      std::vector<std::string> elements;
      for (int lane = 0; lane < type_.lanes; ++lane) elements.push_back(fmt::format("p[a[{}]]", lane));
      return fmt::format("return (R){{{}}};", fmt::join(elements, ", "));
    }
    const std::string guard = is_masked ? fmt::format("if ({}) ", lane_is_set(is_load ? 'b' : 'c')) : "";
    const std::string element = is_scattered ? "p[a[l]]" : "p[l]";
    return is_load ? fmt::format("R r = {{0}}; {} return r;", each_lane(guard + "r[l] = " + element))
                   : each_lane(guard + element + " = b[l]");
  }

  const Phrase& phrase_;
  Type type_;
  bool has_bit_masks_;
  Prelude& prelude_;
};

}  // namespace

std::string portable_body(InstructionSet set, const Phrase& phrase, Prelude& prelude) {
  return Portable(set, phrase, prelude).body();
}

}  // namespace tjit
