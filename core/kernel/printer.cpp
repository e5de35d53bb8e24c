#include "core/kernel/printer.hpp"

#include <fmt/format.h>

#include <cmath>

#include "core/support/format.hpp"

namespace tjit {
namespace {

using namespace loop;

std::string_view operator_of(ScalarOp op) {
  switch (op) {
    case ScalarOp::Neg:
    case ScalarOp::Sub: return "-";
    case ScalarOp::Not: return "~";
    case ScalarOp::Add: return "+";
    case ScalarOp::Mul: return "*";
    case ScalarOp::Div: return "/";
    case ScalarOp::Fmod: return "%";
    case ScalarOp::And: return "&";
    case ScalarOp::Or: return "|";
    case ScalarOp::Xor: return "^";
    case ScalarOp::Shl: return "<<";
    case ScalarOp::Shr: return ">>";
    default: return comparison_operator(op);
  }
}

bool has_effect(Opcode opcode) {
  return opcode == Opcode::Store || opcode == Opcode::Prefetch || opcode == Opcode::Assign || opcode >= Opcode::Loop;
}

class Printer {
 public:
  Printer(const Function& function, const Dialect& dialect, Prelude& prelude)
      : function_(function), dialect_(dialect), prelude_(prelude), is_live_(function.instructions.size()) {
    for (size_t reg = is_live_.size(); reg-- > 0;) {
      const Instruction& instruction = function.instructions[reg];
      if (!is_live_[reg] && !has_effect(instruction.opcode)) continue;
      is_live_[reg] = true;
      for (const Reg operand : instruction.operands) is_live_[operand] = true;
    }
  }

  std::string print(std::string_view name) {
    text_ = dialect_.opening(name, function_);
    for (size_t number = 0; number < function_.memories.size(); ++number) {
      const Memory& memory = function_.memories[number];
      if (!memory.is_argument())
        line(1, "{0}* m{1} = ({0}*)(scratch + {2});", scalar_type_name(memory.dtype), number, memory.scratch_offset);
    }
    statements(function_.body, 1);
    return text_ + "}\n";
  }

 private:
  template <class... Args>
  void line(int depth, fmt::format_string<Args...> format, Args&&... args) {
    text_.append(2 * static_cast<size_t>(depth), ' ');
    fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
    text_ += '\n';
  }

  std::string type_name(Type type) const {
    return type.is_vector() ? dialect_.vector_type(type, prelude_) : std::string(scalar_type_name(type.dtype));
  }

  std::string literal(Scalar value) const {
    if (!is_float(value.dtype)) {
      const std::string_view suffix = is_unsigned(value.dtype) ? (bytes_of(value.dtype) == 8 ? "ull" : "u")
                                                               : (bytes_of(value.dtype) == 8 ? "ll" : "");
      if (!is_signed(value.dtype) || value.as_int() >= 0) return fmt::format("{}{}", value.bits, suffix);
      // The lowest integer has no literal.
      return value == Scalar::lowest(value.dtype) ? fmt::format("({}{} - 1)", value.as_int() + 1, suffix)
                                                  : fmt::format("({}{})", value.as_int(), suffix);
    }
    if (std::isfinite(value.as_double())) {
      std::string digits = to_string(value);
      if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
      if (value.dtype == DType::F32) digits += 'f';
      return std::signbit(value.as_double()) ? "(" + digits + ")" : digits;
    }
    const Scalar bits{value.dtype == DType::F32 ? DType::U32 : DType::U64, value.bits};
    return dialect_.spell({{Opcode::Map, {value.dtype}, {}, ScalarOp::Bitcast}, {literal(bits)}, {{bits.dtype}}, {}},
                          prelude_);
  }

  std::string name(Reg reg) const {
    const Instruction& instruction = function_.instructions[reg];
    if (instruction.opcode == Opcode::Argument) return fmt::format("s{}", instruction.number);
    if (instruction.opcode != Opcode::Constant)
      return fmt::format("{}{}", instruction.opcode == Opcode::Loop ? 'n' : 'v', reg);
    if (!instruction.type.is_vector()) return literal(instruction.constant);
    return dialect_.spell(
        {{Opcode::Splat, instruction.type}, {literal(instruction.constant)}, {{instruction.type.dtype}}, {}}, prelude_);
  }

  Phrase phrase_of(const Instruction& instruction) const {
    Phrase phrase{instruction, {}, {}, {}};
    for (const Reg operand : instruction.operands) {
      phrase.operands.push_back(name(operand));
      phrase.operand_types.push_back(function_.instructions[operand].type);
    }
    if (instruction.memory < 0) return phrase;
    phrase.address = fmt::format("m{}", instruction.memory);
    if (!phrase.operand_types[0].is_vector()) phrase.address += " + " + phrase.operands[0];
    if (instruction.number != 0)
      phrase.address += fmt::format(" {} {}", instruction.number < 0 ? '-' : '+', std::abs(instruction.number));
    return phrase;
  }

  /// What every member of the C family writes alike, or nothing.
  static std::string common_map(const Phrase& phrase) {
    const ScalarOp op = phrase.instruction.op;
    const Type type = phrase.instruction.type;
    const std::vector<std::string>& operands = phrase.operands;
    const std::string_view symbol = op == ScalarOp::Fmod && is_float(type.dtype) ? "" : operator_of(op);
    if (!symbol.empty() && !(is_comparison(op) && type.is_vector())) {
      return operands.size() == 1 ? fmt::format("{}{}", symbol, operands[0])
                                  : fmt::format("{} {} {}", operands[0], symbol, operands[1]);
    }
    if (type.is_vector()) return {};
    if (op == ScalarOp::Select) return fmt::format("{} ? {} : {}", operands[0], operands[1], operands[2]);
    if (op == ScalarOp::Max || op == ScalarOp::Min)
      return fmt::format("{0} {2} {1} ? {0} : {1}", operands[0], operands[1], op == ScalarOp::Max ? '>' : '<');
    const bool is_plain_cast =
        op == ScalarOp::Cast && type.dtype != DType::F16 && phrase.operand_types[0].dtype != DType::F16;
    return is_plain_cast ? fmt::format("({}){}", scalar_type_name(type.dtype), operands[0]) : "";
  }

  std::string expression(const Instruction& instruction) const {
    const Phrase phrase = phrase_of(instruction);
    const std::vector<std::string>& operands = phrase.operands;
    std::string text;
    if (instruction.opcode == Opcode::Variable || instruction.opcode == Opcode::Read) text = operands[0];
    if (instruction.opcode == Opcode::Assign) text = fmt::format("{} = {}", operands[0], operands[1]);
    if (instruction.opcode == Opcode::Map) text = common_map(phrase);
    if (instruction.opcode == Opcode::Load && !instruction.type.is_vector()) {
      text = operands.size() == 1 ? fmt::format("*({})", phrase.address)
                                  : fmt::format("{} ? *({}) : 0", operands[1], phrase.address);
    }
    if (instruction.opcode == Opcode::Store && !instruction.type.is_vector())
      text = fmt::format("*({}) = {}", phrase.address, operands[1]);
    return text.empty() ? dialect_.spell(phrase, prelude_) : text;
  }

  void statements(const std::vector<Reg>& body, int depth) {
    for (const Reg reg : body) {
      const Instruction& instruction = function_.instructions[reg];
      if (!is_live_[reg] || instruction.opcode == Opcode::Constant || instruction.opcode == Opcode::Argument) continue;
      if (instruction.opcode == Opcode::Loop) {
        if (instruction.number > 0) line(depth, "#pragma unroll {}", instruction.number);
        line(depth, "for ({0} {1} = {2}; {1} < {3}; ++{1}) {{", type_name(instruction.type), name(reg),
             name(instruction.operands[0]), name(instruction.operands[1]));
      } else if (instruction.opcode == Opcode::If) {
        line(depth, "if ({}) {{", name(instruction.operands[0]));
      } else if (instruction.opcode == Opcode::Block) {
        line(depth, "{{");
      } else if (has_effect(instruction.opcode)) {
        line(depth, "{};", expression(instruction));
        continue;
      } else {
        line(depth, "{} {} = {};", type_name(instruction.type), name(reg), expression(instruction));
        continue;
      }
      statements(instruction.body, depth + 1);
      line(depth, "}}");
    }
  }

  const Function& function_;
  const Dialect& dialect_;
  Prelude& prelude_;
  std::vector<bool> is_live_;
  std::string text_;
};

}  // namespace

void Prelude::add(const std::string& definition) {
  if (known_.insert(definition).second) definitions_.push_back(definition);
}

void Prelude::add(const Prelude& other) {
  for (const std::string& definition : other.definitions_) add(definition);
}

std::string Prelude::text() const { return fmt::format("{}\n", fmt::join(definitions_, "\n")); }

std::string_view scalar_type_name(DType dtype) { return dtype == DType::Bool ? "boolean" : name_of(dtype); }

std::string_view comparison_operator(ScalarOp op) {
  return is_comparison(op) ? std::array{"==", "!=", "<", "<="}[static_cast<int>(op) - static_cast<int>(ScalarOp::Eq)]
                           : "";
}

std::string print(const Function& function, std::string_view name, const Dialect& dialect, Prelude& prelude) {
  return Printer(function, dialect, prelude).print(name);
}

}  // namespace tjit
