#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/frontend/syntax.hpp"

namespace tjit {

/// The names that a function adds to the file's. Its slots are its parameters and then its locals.
struct FunctionScope {
  const Definition* function = nullptr;
  std::unordered_map<std::string_view, int> slots;
  /// The slots of the locals that the result may need, each after those that it uses.
  std::vector<int> order;

  int parameter_count() const { return static_cast<int>(function->parameters.size()); }
  const Binding& binding(int slot) const {
    return slot < parameter_count() ? function->parameters[slot] : function->locals[slot - parameter_count()];
  }
};

/// What a name refers to.
struct Referent {
  enum class Kind : uint8_t { Unknown, Slot, Definition, BuiltIn };
  Kind kind = Kind::Unknown;
  int index = 0;
};

/// A document whose names are sound: none is unknown or defined twice, and none depends on itself. Each name that only
/// a shape introduces has been added to it as a dimension.
class Names {
 public:
  explicit Names(Document document);
  Names(const Names&) = delete;
  Names& operator=(const Names&) = delete;

  const Document& document() const { return document_; }
  const SourceFile& source() const { return document_.source; }
  int size() const { return static_cast<int>(document_.definitions.size()); }
  const Definition& operator[](int index) const { return document_.definitions[index]; }
  std::optional<int> find(std::string_view name) const;
  /// Also by its alias, and otherwise nothing.
  std::optional<int> find_public(std::string_view name) const;
  /// The public names of the definitions that pass the test, for suggestions.
  std::vector<std::string> public_names(bool (*test)(const Definition&)) const;

  /// Arguments and locals hide the file's names, and those hide the built-in ones. `scope` is null outside functions.
  Referent resolve(std::string_view name, const FunctionScope* scope) const;
  /// The same for a call, which prefers functions. A parameter that holds a function hides them, but that is only known
  /// during a call, so it is left to the caller.
  Referent resolve_call(std::string_view name, const FunctionScope* scope) const;
  /// Whether the term is `np.name` or `np.name(...)`, with no `np` of the user's in the way.
  bool is_numpy_member(const Expression& expression, const Term& term, const FunctionScope* scope) const;
  [[noreturn]] void fail_unknown(const Term& term, const FunctionScope* scope) const;

  const FunctionScope& scope_of(int function) const { return scopes_.at(function); }
  /// The definitions that evaluating this one, or calling it, may need. A state's `next` is apart from the state.
  const std::vector<int>& dependencies(int index) const { return dependencies_[index]; }
  /// Whether the expression may need the definition, however indirectly.
  bool depends_on(const Expression& expression, int index) const;
  /// Whether some expression has the built-in `step`.
  bool uses_step() const { return uses_step_; }

 private:
  struct Uses {
    std::vector<int> definitions;
    std::vector<int> slots;
    bool step = false;
  };

  void index_definitions();
  void check_aliases() const;
  void collect(const Expression& expression, const FunctionScope* scope, Uses& uses) const;
  Uses uses_of(const Definition& definition) const;
  Uses analyse_function(int index);
  void check_routine(const RoutineDefinition& routine, Uses& uses) const;
  const Definition& state_named(const Mention& mention) const;
  void check_cycles() const;

  Document document_;
  std::unordered_map<std::string_view, int> indices_;
  std::unordered_map<int, FunctionScope> scopes_;
  std::vector<std::vector<int>> dependencies_;
  bool uses_step_ = false;
};

}  // namespace tjit
