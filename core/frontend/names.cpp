#include "core/frontend/names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_set>

#include "core/frontend/ordering.hpp"
#include "core/support/text.hpp"

namespace tjit {
namespace {

constexpr std::array<std::string_view, 3> kRunScalars{"step", "replica", "replicas"};

/// "a -> b -> a", with the middle of a long cycle left out.
std::string describe_cycle(const std::vector<int>& cycle, auto name_of_member) {
  constexpr size_t kShownAtEachEnd = 10;
  std::string text;
  for (size_t i = 0; i < cycle.size(); ++i) {
    const bool is_shown = i < kShownAtEachEnd || i + kShownAtEachEnd >= cycle.size();
    if (is_shown || i == kShownAtEachEnd) text += (is_shown ? name_of_member(cycle[i]) : "...") + " -> ";
  }
  return text + name_of_member(cycle[0]);
}

[[noreturn]] void fail_twice(const SourceFile& source, const Mention& again, const Mention& first,
                             std::string_view what) {
  throw SourceError(ExitStatus::BadInput, source.annotate(again.span, "error", what) + '\n' +
                                              source.annotate(first.span, "note", "the first is here"));
}

void add_dimensions(Document& document) {
  std::vector<Mention> mentions;
  for (const Definition& definition : document.definitions) {
    if (!definition.type) continue;
    for (const Expression& extent : definition.type->extents) {
      for (const Term& term : extent.terms) {
        if (term.kind == Term::Kind::Name && term.name != "replicas") mentions.push_back({term.name, term.span});
      }
    }
  }
  std::unordered_set<std::string_view> wanted;
  for (const Mention& mention : mentions) wanted.insert(mention.name);
  for (const Definition& definition : document.definitions) wanted.erase(definition.name);
  for (const Mention& mention : mentions) {
    if (wanted.erase(mention.name) > 0) document.definitions.push_back({mention, Definition::Kind::Dimension});
  }
}

}  // namespace

Names::Names(Document document) : document_(std::move(document)) {
  add_dimensions(document_);
  index_definitions();
  check_aliases();
  Uses per_step;
  for (int index = 0; index < size(); ++index) {
    const Definition& definition = (*this)[index];
    Uses uses = definition.kind == Definition::Kind::Function ? analyse_function(index) : uses_of(definition);
    dependencies_.push_back(std::move(uses.definitions));
    uses_step_ = uses_step_ || uses.step;
    if (definition.next) collect(*definition.next, nullptr, per_step);
  }
  for (const RoutineDefinition& routine : document_.routines) check_routine(routine, per_step);
  uses_step_ = uses_step_ || per_step.step;
  check_cycles();
}

void Names::index_definitions() {
  indices_.reserve(size());
  for (int index = 0; index < size(); ++index) {
    const Definition& definition = (*this)[index];
    if (const auto [first, is_new] = indices_.emplace(definition.name, index); !is_new) {
      fail_twice(source(), definition, (*this)[first->second], fmt::format("'{}' is defined twice", definition.name));
    }
  }
}

/// What is read must have distinct names, and so must what is written. States are both.
void Names::check_aliases() const {
  std::unordered_map<std::string_view, const Definition*> read;
  std::unordered_map<std::string_view, const Definition*> written;
  for (const Definition& definition : document_.definitions) {
    const auto claim = [&](auto& taken) {
      if (const auto [first, is_new] = taken.emplace(definition.public_name(), &definition); !is_new) {
        fail_twice(source(), definition, *first->second,
                   fmt::format("an alias makes files know two values as '{}'", first->first));
      }
    };
    if (definition.is_variable()) claim(read);
    if (definition.kind == Definition::Kind::State || definition.kind == Definition::Kind::Output) claim(written);
  }
}

std::optional<int> Names::find(std::string_view name) const {
  const auto found = indices_.find(name);
  return found == indices_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<int> Names::find_public(std::string_view name) const {
  const auto& all = document_.definitions;
  const auto found = std::ranges::find(all, name, &Definition::alias);
  return found == all.end() || name.empty() ? find(name) : static_cast<int>(found - all.begin());
}

std::vector<std::string> Names::public_names(bool (*test)(const Definition&)) const {
  std::vector<std::string> names;
  for (const Definition& definition : document_.definitions) {
    if (test(definition)) names.push_back(definition.public_name());
  }
  return names;
}

Referent Names::resolve(std::string_view name, const FunctionScope* scope) const {
  if (scope != nullptr && scope->slots.contains(name)) return {Referent::Kind::Slot, scope->slots.at(name)};
  if (const std::optional<int> index = find(name)) return {Referent::Kind::Definition, *index};
  const bool is_built_in =
      std::ranges::find(kRunScalars, name) != kRunScalars.end() || find_constant(name) || find_function(name);
  return {is_built_in ? Referent::Kind::BuiltIn : Referent::Kind::Unknown};
}

Referent Names::resolve_call(std::string_view name, const FunctionScope* scope) const {
  if (const std::optional<int> index = find(name); index && (*this)[*index].kind == Definition::Kind::Function) {
    return {Referent::Kind::Definition, *index};
  }
  if (find_function(name)) return {Referent::Kind::BuiltIn};
  // A node may hold a function too.
  const Referent other = resolve(name, scope);
  return other.kind == Referent::Kind::BuiltIn ? Referent{} : other;
}

bool Names::is_numpy_member(const Expression& expression, const Term& term, const FunctionScope* scope) const {
  if (term.kind != Term::Kind::Attribute && term.kind != Term::Kind::MethodCall) return false;
  const Term& object = expression[term.operands[0]];
  return object.kind == Term::Kind::Name && object.name == "np" && resolve("np", scope).kind == Referent::Kind::Unknown;
}

void Names::fail_unknown(const Term& term, const FunctionScope* scope) const {
  const bool is_call = term.kind == Term::Kind::Call || term.kind == Term::Kind::MethodCall;
  std::vector<std::string> candidates;
  if (scope != nullptr) {
    for (int slot = 0; slot < std::ssize(scope->slots); ++slot) candidates.push_back(scope->binding(slot).name);
  }
  for (const Definition& definition : document_.definitions) {
    if (!is_call || definition.kind == Definition::Kind::Function) candidates.push_back(definition.name);
  }
  if (!is_call) {
    candidates.insert(candidates.end(), kRunScalars.begin(), kRunScalars.end());
    candidates.insert(candidates.end(), {"True", "False", "None"});
    std::ranges::move(constant_names(), std::back_inserter(candidates));
  }
  std::ranges::move(function_names(), std::back_inserter(candidates));
  fail_at(source(), term.span, "unknown {} '{}'{}", is_call ? "function" : "name", term.name,
          suggestion(term.name, candidates));
}

void Names::collect(const Expression& expression, const FunctionScope* scope, Uses& uses) const {
  for (int position = 0; position <= expression.root(); ++position) {
    const Term& term = expression[position];
    Referent referent;
    if (term.kind == Term::Kind::Name) {
      referent = resolve(term.name, scope);
      uses.step = uses.step || (referent.kind == Referent::Kind::BuiltIn && term.name == "step");
      if (referent.kind == Referent::Kind::Unknown && term.name != "np") fail_unknown(term, scope);
    } else if (term.kind == Term::Kind::Call || term.kind == Term::Kind::MethodCall) {
      if (is_numpy_member(expression, term, scope) && find_function(term.name)) continue;
      referent = resolve_call(term.name, scope);
      // An unknown method may yet be the child of a group.
      if (referent.kind == Referent::Kind::Unknown && term.kind == Term::Kind::Call) fail_unknown(term, scope);
    }
    if (referent.kind == Referent::Kind::Slot) uses.slots.push_back(referent.index);
    if (referent.kind == Referent::Kind::Definition) uses.definitions.push_back(referent.index);
  }
}

Names::Uses Names::uses_of(const Definition& definition) const {
  Uses uses;
  if (definition.type) {
    for (const Expression& extent : definition.type->extents) collect(extent, nullptr, uses);
  }
  if (definition.value) collect(*definition.value, nullptr, uses);
  return uses;
}

Names::Uses Names::analyse_function(int index) {
  const Definition& function = (*this)[index];
  FunctionScope& scope = scopes_[index];
  scope.function = &function;
  const int count = scope.parameter_count() + static_cast<int>(function.locals.size());
  for (int slot = 0; slot < count; ++slot) {
    const Binding& binding = scope.binding(slot);
    if (const auto [first, is_new] = scope.slots.emplace(binding.name, slot); !is_new) {
      fail_twice(source(), binding, scope.binding(first->second),
                 fmt::format("'{}' is defined twice in '{}'", binding.name, function.name));
    }
  }

  Uses uses;
  Edges edges;
  for (int slot = 0; slot < count; ++slot) {
    // A default is evaluated outside its function.
    if (const auto& value = scope.binding(slot).value)
      collect(*value, slot < scope.parameter_count() ? nullptr : &scope, uses);
    edges.push_back(std::exchange(uses.slots, {}));
  }
  if (const std::vector<int> cycle = cycle_in(edges); !cycle.empty()) {
    fail_at(source(), scope.binding(cycle[0]).span, "these locals of '{}' form a cycle: {}", function.name,
            describe_cycle(cycle, [&](int slot) { return scope.binding(slot).name; }));
  }
  collect(function.value.value(), &scope, uses);
  scope.order = order_from(uses.slots, edges).order;
  std::erase_if(scope.order, [&](int slot) { return slot < scope.parameter_count(); });
  return uses;
}

const Definition& Names::state_named(const Mention& mention) const {
  const std::optional<int> index = find(mention.name);
  if (index && (*this)[*index].kind == Definition::Kind::State) return (*this)[*index];
  const auto states =
      public_names([](const Definition& definition) { return definition.kind == Definition::Kind::State; });
  fail_at(source(), mention.span, "'{}' is not a state{}", mention.name, suggestion_or_choices(mention.name, states));
}

void Names::check_routine(const RoutineDefinition& routine, Uses& uses) const {
  for (const Mention& output : routine.outputs) {
    if (find_public(output.name)) continue;
    fail_at(source(), output.span, "unknown output '{}'{}", output.name,
            suggestion(output.name, public_names(is_value)));
  }
  std::set<std::string_view> updated;
  const auto claim = [&](const Mention& state) {
    if (!updated.insert(state_named(state).name).second)
      fail_at(source(), state.span, "'{}' updates '{}' twice", routine.name, state.name);
  };
  for (const Mention& state : routine.updates) {
    claim(state);
    if (!state_named(state).next) fail_at(source(), state.span, "the state '{}' has no 'next' to take", state.name);
  }
  for (const Binding& update : routine.next) {
    claim(update);
    collect(update.value.value(), nullptr, uses);
  }
  if (routine.steps) collect(*routine.steps, nullptr, uses);
  if (routine.until) collect(*routine.until, nullptr, uses);
}

void Names::check_cycles() const {
  const std::vector<int> cycle = cycle_in(dependencies_);
  if (cycle.empty()) return;
  const bool is_recursion =
      std::ranges::all_of(cycle, [&](int index) { return (*this)[index].kind == Definition::Kind::Function; });
  fail_at(source(), (*this)[cycle[0]].span, "{}: {}",
          is_recursion ? "recursion is not allowed (fold repeats a function)" : "these names form a cycle",
          describe_cycle(cycle, [&](int index) { return (*this)[index].name; }));
}

bool Names::depends_on(const Expression& expression, int index) const {
  Uses uses;
  collect(expression, nullptr, uses);
  const std::vector<int> reached = order_from(uses.definitions, dependencies_).order;
  return std::ranges::find(reached, index) != reached.end();
}

}  // namespace tjit
