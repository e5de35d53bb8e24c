// Instructions are named in inline assembly where they can be: it reads the same in GCC and Clang, and for every
// register width. Multiply-adds are builtins, so that the compiler may choose which operand to overwrite.

#include <fmt/format.h>
#include <gnu/libc-version.h>

#include <cstring>

#include "backends/cpu/c_helpers.hpp"

namespace tjit {
namespace {

using loop::Opcode;
using loop::Type;
using enum ScalarOp;

std::string assembly(std::string_view text, std::string_view output, std::string_view inputs) {
  return fmt::format(R"(R r; __asm__("{}" : "={}"(r) : {}); return r;)", text, output, inputs);
}

class X86 {
 public:
  X86(InstructionSet set, const Phrase& phrase, Prelude& prelude)
      : phrase_(phrase),
        type_(phrase.instruction.type),
        operand_(phrase.operand_types.empty() ? type_ : phrase.operand_types.back()),
        has_avx_(set != InstructionSet::Sse2),
        has_avx512_(set == InstructionSet::Avx512),
        register_bytes_(register_bytes_of(set)),
        prelude_(prelude) {}

  std::string body() const {
    switch (phrase_.instruction.opcode) {
      case Opcode::Map: return map(phrase_.instruction.op);
      case Opcode::Scale: return arithmetic("scalef");
      case Opcode::AddPairDot: return R"(__asm__("vdpbf16ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b)); return c;)";
      case Opcode::RsqrtEstimate:
        return type_.is_vector() ? arithmetic("rsqrt14") : assembly("vrsqrt14ss %1, %1, %0", "v", R"("v"(a))");
      case Opcode::Load:
      case Opcode::Store: return phrase_.operand_types[0].is_vector() ? gather_or_scatter() : masked_access();
      default: return {};
    }
  }

 private:
  bool fits(Type type) const { return type.bytes() >= 16 && type.bytes() <= register_bytes_; }
  std::string_view reg() const { return has_avx512_ ? "v" : "x"; }
  static std::string_view float_suffix(Type type) {
    return !type.is_vector() ? "ss" : (bytes_of(type.dtype) == 8 ? "pd" : "ps");
  }
  static char integer_suffix(DType dtype) { return " bw d   q"[bytes_of(dtype)]; }

  std::string unary(const std::string& text) const {
    return assembly(text + " %1, %0", reg(), fmt::format(R"("{}"(a))", reg()));
  }
  std::string binary(const std::string& text, std::string_view output) const {
    return assembly(text + " %2, %1, %0", output, fmt::format(R"("{0}"(a), "{0}"(b))", reg()));
  }
  std::string arithmetic(std::string_view name) const {
    const std::string text = fmt::format("v{}{}", name, float_suffix(type_));
    return phrase_.operands.size() == 1 ? unary(text) : binary(text, reg());
  }

  std::string map(ScalarOp op) const {
    if (info(op).rounding == Rounding::Approximate) return library_call(op);
    if (op == Cast) return has_avx_ ? cast() : "";
    if (!type_.is_vector() || !fits(operand_)) return {};
    if (!has_avx_)
      return op == Sqrt ? assembly(fmt::format("sqrt{} %1, %0", float_suffix(type_)), "x", R"("x"(a))") : "";
    if (is_comparison(op)) return has_avx512_ ? comparison(op) : "";
    if (op == Select && has_avx512_) {
      return assembly(fmt::format("vblendm{} %1, %2, %0%{{%3%}}", float_suffix(type_)), "v",
                      R"("v"(b), "v"(c), "Yk"(a))");
    }
    return is_float(type_.dtype) ? float_map(op) : integer_map(op);
  }

  std::string float_map(ScalarOp op) const {
    const auto rounding = [&](int mode) {
      return unary(fmt::format("v{}{} ${},", has_avx512_ ? "rndscale" : "round", float_suffix(type_), mode + 8));
    };
    switch (op) {
      case Max:
      case Min:
      case Sqrt: return arithmetic(info(op).name);
      case Round: return rounding(0);
      case Floor: return rounding(1);
      case Ceil: return rounding(2);
      case Trunc: return rounding(3);
      case Fma:
        return fmt::format(
            "return __builtin_ia32_vfmadd{}{};", float_suffix(type_),
            type_.bytes() == 64 ? "512_mask(a, b, c, -1, 4)" : (type_.bytes() == 32 ? "256(a, b, c)" : "(a, b, c)"));
      default: return {};
    }
  }

  std::string integer_map(ScalarOp op) const {
    if ((op != Max && op != Min) || (!has_avx512_ && bytes_of(type_.dtype) == 8)) return {};
    return binary(
        fmt::format("vp{}{}{}", info(op).name, is_signed(type_.dtype) ? 's' : 'u', integer_suffix(type_.dtype)), reg());
  }

  std::string comparison(ScalarOp op) const {
    const int predicate = std::array{0, 4, 1, 2}[static_cast<int>(op) - static_cast<int>(Eq)];
    if (is_float(operand_.dtype)) return binary(fmt::format("vcmp{} ${},", float_suffix(operand_), predicate), "Yk");
    return binary(
        fmt::format("vpcmp{}{} ${},", is_signed(operand_.dtype) ? "" : "u", integer_suffix(operand_.dtype), predicate),
        "Yk");
  }

  std::string cast() const {
    const DType from = operand_.dtype;
    const DType to = type_.dtype;
    const std::string text = to == DType::F16 ? "vcvtps2ph $8, %1, %0" : "vcvtph2ps %1, %0";
    if ((from == DType::F16 || to == DType::F16) && type_.lanes < 8) {
      return fmt::format(
          "typedef u32 W __attribute__((vector_size(16))); union {{ W whole; A from; R to; }} u = {{{{0}}}}; u.from = "
          "a; "
          R"(__asm__("{}" : "=x"(u.whole) : "x"(u.whole)); return u.to;)",
          text);
    }
    if (!fits(type_) || !fits(operand_) || bytes_of(from) == bytes_of(to)) return {};
    if (from == DType::F16 || to == DType::F16) return assembly(text, reg(), fmt::format(R"("{}"(a))", reg()));
    if (is_float(from) && is_float(to)) return unary(to == DType::F64 ? "vcvtps2pd" : "vcvtpd2ps");
    if (is_float(from) || is_float(to)) return {};
    if (bytes_of(to) > bytes_of(from))
      return unary(fmt::format("vpmov{}x{}{}", is_signed(from) ? 's' : 'z', integer_suffix(from), integer_suffix(to)));
    return has_avx512_ ? unary(fmt::format("vpmov{}{}", integer_suffix(from), integer_suffix(to))) : "";
  }

  /// Always on a whole register, because the library's narrower variants may round differently.
  std::string library_call(ScalarOp op) const {
    if (strverscmp(gnu_get_libc_version(), "2.35") < 0) return {};
    const int lanes = register_bytes_ / bytes_of(type_.dtype);
    const bool is_binary = info(op).arity == 2;
    const std::string whole = fmt::format("whole_{}", name_of(type_.dtype));
    const std::string symbol = fmt::format("_ZGV{}N{}{}_{}{}", has_avx512_ ? 'e' : (has_avx_ ? 'd' : 'b'), lanes,
                                           is_binary ? "vv" : "v", info(op).name, type_.dtype == DType::F32 ? "f" : "");
    prelude_.add(
        fmt::format("typedef {} {} __attribute__((vector_size({})));", name_of(type_.dtype), whole, register_bytes_));
    prelude_.add(fmt::format("{0} {1}({0}{2}) __attribute__((const));", whole, symbol, is_binary ? ", " + whole : ""));
    // Ones fill the unused lanes, since zeros would send log and pow down their slow paths.
    return fmt::format(
        "union {{ {0} whole; R part; }} x = {{({0}){{0}} + 1}}, y = x; x.part = a; {2}x.whole = {1}(x.whole{3}); "
        "return x.part;",
        whole, symbol, is_binary ? "y.part = b; " : "", is_binary ? ", y.whole" : "");
  }

  std::string masked_access() const {
    const bool is_load = phrase_.instruction.opcode == Opcode::Load;
    const bool is_masked = phrase_.operands.size() == (is_load ? 2U : 3U);
    if (!is_masked || !fits(type_) || !has_avx_ || (!has_avx512_ && bytes_of(type_.dtype) < 4)) return {};
    const std::string memory = fmt::format("*(char(*)[{}])p", type_.bytes());
    if (has_avx512_) {
      const int bits = 8 * bytes_of(type_.dtype);
      if (is_load)
        return assembly(fmt::format("vmovdqu{} %1, %0%{{%2%}}%{{z%}}", bits), "v",
                        fmt::format(R"("m"({}), "Yk"(b))", memory));
      return fmt::format(R"(__asm__("vmovdqu{} %1, %0%{{%2%}}" : "+m"({}) : "v"(b), "Yk"(c));)", bits, memory);
    }
    const std::string mask =
        fmt::format("typedef i{} M __attribute__((vector_size({}))); M m = __builtin_convertvector({}, M); ",
                    8 * bytes_of(type_.dtype), type_.bytes(), is_load ? 'b' : 'c');
    if (is_load)
      return mask + assembly(fmt::format("vmaskmov{} %1, %2, %0", float_suffix(type_)), "x",
                             fmt::format(R"("m"({}), "x"(m))", memory));
    return mask +
           fmt::format(R"(__asm__("vmaskmov{} %1, %2, %0" : "+m"({}) : "x"(b), "x"(m));)", float_suffix(type_), memory);
  }

  std::string gather_or_scatter() const {
    const Type positions = phrase_.operand_types[0];
    const int width = bytes_of(type_.dtype);
    if (!has_avx512_ || width < 4 || std::max(type_.bytes(), positions.bytes()) != 64) return {};
    const bool is_load = phrase_.instruction.opcode == Opcode::Load;
    const bool is_far = positions.dtype == DType::I64;
    const std::string form = fmt::format("{}iv{}", is_far ? 'd' : 's', width == 8 ? "8df" : "16sf");
    const std::string types =
        fmt::format("typedef f{} F __attribute__((vector_size({}))); typedef {} I __attribute__((vector_size({}))); ",
                    8 * width, type_.bytes(), is_far ? "long long" : "int", positions.bytes());
    const std::string_view mask = phrase_.operands.size() == (is_load ? 1U : 2U) ? "-1" : (is_load ? "b" : "c");
    if (is_load)
      return types + fmt::format("return (R)__builtin_ia32_gather{}((F){{0}}, p, (I)a, {}, {});", form, mask, width);
    return types + fmt::format("__builtin_ia32_scatter{}(p, {}, (I)a, (F)b, {});", form, mask, width);
  }

  const Phrase& phrase_;
  Type type_;
  Type operand_;
  bool has_avx_;
  bool has_avx512_;
  int register_bytes_;
  Prelude& prelude_;
};

std::string neon_body(const Phrase& phrase) {
  const Type type = phrase.instruction.type;
  if (phrase.instruction.opcode != Opcode::Map || !is_float(type.dtype) || type.bytes() != 16) return {};
  const std::string_view lanes = type.dtype == DType::F64 ? "2d" : "4s";
  const auto unary = [&](std::string_view name) {
    return assembly(fmt::format("{0} %0.{1}, %1.{1}", name, lanes), "w", R"("w"(a))");
  };
  switch (phrase.instruction.op) {
    case Sqrt: return unary("fsqrt");
    case Round: return unary("frintn");
    case Floor: return unary("frintm");
    case Ceil: return unary("frintp");
    case Trunc: return unary("frintz");
    case Fma:
      return fmt::format(R"(__asm__("fmla %0.{0}, %1.{0}, %2.{0}" : "+w"(c) : "w"(a), "w"(b)); return c;)", lanes);
    default: return {};
  }
}

}  // namespace

std::string native_body(InstructionSet set, const Phrase& phrase, Prelude& prelude) {
  return set == InstructionSet::Neon ? neon_body(phrase) : X86(set, phrase, prelude).body();
}

}  // namespace tjit
