#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "core/library/library.hpp"
#include "core/support/source.hpp"
#include "core/tensor/stored_tensor.hpp"

namespace tjit {

/// One node of an expression's tree. Its operands are positions in the same expression, and come before it.
struct Term {
  enum class Kind : uint8_t {
    Literal,      ///< `literal`
    Name,         ///< `name`
    Unary,        ///< `unary` of one operand
    Binary,       ///< `binary` of two operands
    Chain,        ///< a < b < c: the operands are Binary terms, each starting where the one before ends
    IsNone,       ///< One operand
    And,          ///< Two operands
    Or,           ///< Two operands
    Conditional,  ///< The condition, the value if it holds, and the value if not
    Tuple,        ///< The items
    List,         ///< The items
    Slice,        ///< Start, stop and step
    Subscript,    ///< The object and the index
    Attribute,    ///< `name` of one operand
    Call,         ///< The function called `name`, and the operands are its arguments
    MethodCall,   ///< `name` of the first operand, and the others are its arguments
    ValueCall,    ///< The first operand is the function, and the others are its arguments
    Keyword,      ///< Among arguments, `name` = one operand
    Starred,      ///< Among arguments or items, the items of one operand
  };

  Kind kind = Kind::Literal;
  Span span;  ///< Of the token that errors point at.
  std::vector<int> operands;
  std::string name;
  Value literal;
  UnaryOperator unary{};
  BinaryOperator binary{};
};

/// A tree in one array, so that a sum of any length needs no deep recursion to walk or to destroy.
struct Expression {
  std::vector<Term> terms;
  Span span;

  int root() const { return static_cast<int>(terms.size()) - 1; }
  const Term& operator[](int position) const { return terms[position]; }
  /// The name, if that is all the expression is.
  const std::string* as_name() const {
    return terms.size() == 1 && terms[0].kind == Term::Kind::Name ? &terms[0].name : nullptr;
  }
};

/// `dtype[extents]`
struct DeclaredType {
  DType dtype = DType::F32;
  std::vector<Expression> extents;
  std::string text;  ///< For messages.
};

/// A name and where it was written.
struct Mention {
  std::string name;
  Span span;
};

/// A function's parameter with its default, a function's local node, or a routine's own update of a state.
struct Binding : Mention {
  std::optional<Expression> value;
};

/// One of the file's names.
struct Definition : Mention {
  enum class Kind : uint8_t { Param, Dimension, Input, Weight, State, Function, Node, Output };

  Kind kind = Kind::Node;
  /// A node's or a param's value, a variable's `init`, or a function's result.
  std::optional<Expression> value;
  std::string alias;

  // Of an input, a weight or a state.
  std::optional<DeclaredType> type;
  std::vector<std::string> files;
  bool has_file_list = false;
  std::optional<std::string> key;
  std::optional<StoredTensor> stored;  ///< In place of the files, where a document brings its own tensors.
  std::optional<Expression> next;

  // Of a function.
  std::vector<Binding> parameters;
  std::vector<Binding> locals;

  bool is_variable() const { return kind == Kind::Input || kind == Kind::Weight || kind == Kind::State; }
  /// What files and the command line call it.
  const std::string& public_name() const { return alias.empty() ? name : alias; }
};

/// Whether --set can give it a value.
inline bool is_settable(const Definition& definition) {
  return definition.kind == Definition::Kind::Param || definition.kind == Definition::Kind::Dimension;
}

/// Whether it can be an output.
inline bool is_value(const Definition& definition) { return definition.kind != Definition::Kind::Function; }

inline std::string_view name_of(Definition::Kind kind) {
  constexpr std::array kNames{"param", "dimension", "input", "weight", "state", "function", "node", "output"};
  return kNames[static_cast<size_t>(kind)];
}

struct RoutineDefinition : Mention {
  std::vector<Mention> outputs;
  std::vector<Mention> updates;
  std::vector<Binding> next;
  std::optional<Expression> steps;
  std::optional<Expression> until;
};

/// All that a graph file says, in the file's order, whatever notation it came from.
struct Document {
  SourceFile source;
  std::vector<Definition> definitions;
  std::vector<RoutineDefinition> routines;
};

template <class... Args>
[[noreturn]] void fail_at(const SourceFile& source, Span span, fmt::format_string<Args...> format, Args&&... args) {
  throw SourceError(source, span, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tjit
