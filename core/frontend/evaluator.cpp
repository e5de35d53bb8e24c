#include "core/frontend/evaluator.hpp"

#include <algorithm>

namespace tjit {
namespace {

constexpr size_t kDeepestCall = 200;
/// Of operands and calls together, which keeps the stack within a few megabytes.
constexpr int kDeepestEvaluation = 2000;
constexpr int64_t kMostCalls = 2'000'000;
constexpr int kMostNodes = 4'000'000;

/// Gives a variable another value for the length of a scope.
template <class Type>
class Scoped {
 public:
  Scoped(Type& variable, Type value) : variable_(variable), outer_(std::exchange(variable, std::move(value))) {}
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() { variable_ = std::move(outer_); }

 private:
  Type& variable_;
  Type outer_;
};

/// Whether the term's first operand is evaluated before anything else about it. Long sums and long runs of methods grow
/// on that side.
bool extends_first_operand(Term::Kind kind) {
  return kind == Term::Kind::Unary || kind == Term::Kind::Binary || kind == Term::Kind::IsNone ||
         kind == Term::Kind::And || kind == Term::Kind::Or || kind == Term::Kind::Conditional ||
         kind == Term::Kind::Subscript || kind == Term::Kind::Attribute || kind == Term::Kind::MethodCall ||
         kind == Term::Kind::ValueCall;
}

bool is_callable(const Value& value) { return value.is<Function>() || value.is<DType>(); }

}  // namespace

Evaluator::Outcome Evaluator::Outcome::of(const std::function<Value()>& work) {
  try {
    return {work(), nullptr};
  } catch (const Error&) {
    return {None{}, std::current_exception()};
  }
}

const Value& Evaluator::Outcome::get() const {
  if (error) std::rethrow_exception(error);
  return value;
}

Evaluator::OriginScope::OriginScope(Evaluator& evaluator, std::string name, Span span, int parent)
    : evaluator_(evaluator),
      outer_(evaluator.builder_.graph().origin()),
      first_node_(evaluator.builder_.graph().size()),
      outer_calls_(std::exchange(evaluator.calls_of_origin_, {})) {
  Graph& graph = evaluator.builder_.graph();
  const SourceFile& source = evaluator.names_.source();
  const Position position = source.position_of(span.begin);
  graph.set_origin(
      graph.add_origin({std::move(name), parent == 0 ? source.path() : "", position.line, position.column, parent}));
}

Evaluator::OriginScope::~OriginScope() {
  Graph& graph = evaluator_.builder_.graph();
  // Neither it nor any newer origin is in use then.
  if (graph.size() == first_node_) graph.drop_origin();
  graph.set_origin(outer_);
  evaluator_.calls_of_origin_ = std::move(outer_calls_);
}

Evaluator::Evaluator(const Names& names, Builder& builder, Declare declare)
    : names_(names), builder_(builder), declare_(std::move(declare)), outcomes_(names.size()) {}

void Evaluator::fail_here(Span span, std::string_view message, ExitStatus status) const {
  constexpr size_t kInnermostShown = 4;
  std::string report = names_.source().annotate(span, "error", message);
  for (size_t level = calls_.size(); level-- > 0;) {
    if (level > 0 && level + kInnermostShown < calls_.size()) continue;
    const CallSite& site = calls_[level];
    report += '\n' + names_.source().annotate(site.span, "note", fmt::format("'{}' is called here", site.function));
  }
  throw SourceError(status, report);
}

Value Evaluator::value_of(int index) {
  // Each entry has the number of its dependencies that have been seen to.
  std::vector<std::pair<int, size_t>> pending;
  if (!outcomes_[index]) pending.emplace_back(index, 0);
  while (!pending.empty()) {
    const int current = pending.back().first;
    const std::vector<int>& needs = names_.dependencies(current);
    if (const size_t seen = pending.back().second++; seen < needs.size()) {
      if (!outcomes_[needs[seen]]) pending.emplace_back(needs[seen], 0);
      continue;
    }
    pending.pop_back();
    if (!outcomes_[current]) outcomes_[current] = Outcome::of([&] { return define(current); });
  }
  return outcomes_[index].value().get();
}

Value Evaluator::define(int index) {
  const Definition& definition = names_[index];
  if (definition.kind == Definition::Kind::Function) {
    return Function{definition.name,
                    [this, index](Context&, const Arguments& arguments) { return call_function(index, arguments); }};
  }
  // A definition means the same whichever call first asks for it.
  const Scoped<std::vector<CallSite>> outside_calls(calls_, {});
  const bool is_node = definition.kind == Definition::Kind::Node || definition.kind == Definition::Kind::Output;
  return on_behalf_of(definition.name, definition.span,
                      [&] { return is_node ? evaluate(definition.value.value()) : declare_(index); });
}

Value Evaluator::call_function(int index, const Arguments& arguments) {
  const FunctionScope& scope = names_.scope_of(index);
  const Definition& function = *scope.function;
  if (calls_.size() == kDeepestCall)
    fail("calls nest deeper than {} at '{}'; recursion is not allowed", kDeepestCall, function.name);
  if (++call_count_ > kMostCalls)
    fail("the graph makes more than {} calls of its functions, which is the limit", kMostCalls);

  std::vector<Formal> formals;
  formals.reserve(function.parameters.size());
  for (const Binding& parameter : function.parameters) formals.push_back({parameter.name, parameter.value.has_value()});
  std::vector<std::optional<Value>> given = bind_arguments(function.name, formals, arguments);

  calls_.push_back({function.name, latest_call_});
  const int turn = ++calls_of_origin_[index];
  const OriginScope call(*this, turn == 1 ? function.name : fmt::format("{}#{}", function.name, turn),
                         function.value.value().span, builder_.graph().origin());
  Frame frame{&scope, std::vector<Outcome>(scope.slots.size())};
  const auto evaluate_here = [&](const Expression& expression) {
    return evaluate({expression, frame}, expression.root());
  };
  const Outcome result = Outcome::of([&] {
    for (int slot = 0; slot < scope.parameter_count(); ++slot) {
      frame.slots[slot].value = given[slot] ? std::move(*given[slot]) : evaluate(scope.binding(slot).value.value());
    }
    for (const int slot : scope.order) {
      const Binding& local = scope.binding(slot);
      const OriginScope origin(*this, local.name, local.span, builder_.graph().origin());
      frame.slots[slot] = Outcome::of([&] { return evaluate_here(local.value.value()); });
    }
    return evaluate_here(function.value.value());
  });
  calls_.pop_back();
  return result.get();
}

Value Evaluator::evaluate(const Expression& expression) { return evaluate({expression, Frame{}}, expression.root()); }

Value Evaluator::evaluate(const Place& place, int position) {
  const Scoped deeper(depth_, depth_ + 1);
  const Term* term = &place.expression[position];
  if (depth_ > kDeepestEvaluation)
    fail_here(term->span, fmt::format("operands and calls nest deeper than {} here", kDeepestEvaluation));
  if (builder_.graph().size() > kMostNodes)
    fail_here(term->span, fmt::format("the graph has more than {} operations, which is the limit", kMostNodes));

  std::vector<const Term*> extensions;
  while (extends_first_operand(term->kind) && !names_.is_numpy_member(place.expression, *term, place.frame.scope)) {
    extensions.push_back(term);
    term = &place.expression[term->operands[0]];
  }
  Value value = at(term->span, [&] { return start(place, *term); });
  for (; !extensions.empty(); extensions.pop_back()) {
    value = at(extensions.back()->span, [&] { return extend(place, *extensions.back(), value); });
  }
  return value;
}

Value Evaluator::start(const Place& place, const Term& term) {
  switch (term.kind) {
    case Term::Kind::Literal: return term.literal;
    case Term::Kind::Name: return look_up(term, place.frame);
    case Term::Kind::Chain: return evaluate_chain(place, term);
    case Term::Kind::Tuple: return Value::tuple(evaluate_items(place, term, 0).positional);
    case Term::Kind::List: return Value::list(evaluate_items(place, term, 0).positional);
    case Term::Kind::Call: {
      const Value callee = find_callee(term, place.frame);
      return invoke(callee, evaluate_items(place, term, 0), term.span);
    }
    case Term::Kind::Slice: {
      const std::vector<Value> parts = evaluate_items(place, term, 0).positional;
      if (parts.size() != 3) fail("a slice cannot have a starred part");
      return Slice(parts[0], parts[1], parts[2]);
    }
    default: return numpy_member(place, term);
  }
}

Value Evaluator::extend(const Place& place, const Term& term, const Value& first) {
  const auto operand = [&](int which) { return evaluate(place, term.operands[which]); };
  switch (term.kind) {
    case Term::Kind::Unary: return apply(builder_, term.unary, first);
    case Term::Kind::Binary: return apply(builder_, term.binary, first, operand(1));
    case Term::Kind::IsNone: return first.is<None>();
    case Term::Kind::And: return is_true(first) ? operand(1) : first;
    case Term::Kind::Or: return is_true(first) ? first : operand(1);
    case Term::Kind::Conditional: return operand(is_true(first) ? 1 : 2);
    case Term::Kind::Subscript: return subscript(builder_, first, operand(1));
    case Term::Kind::Attribute: return attribute(builder_, first, term.name);
    case Term::Kind::MethodCall: return call_member(place, term, first);
    default: return invoke(first, evaluate_items(place, term, 1), term.span);
  }
}

Value Evaluator::evaluate_chain(const Place& place, const Term& chain) {
  Value left = evaluate(place, place.expression[chain.operands[0]].operands[0]);
  for (const int position : chain.operands) {
    const Term& link = place.expression[position];
    Value right = evaluate(place, link.operands[1]);
    const Value holds = apply(builder_, link.binary, left, right);
    if (holds.is<Tensor>()) fail("comparisons of tensors cannot be chained; write (a < b) & (b < c)");
    if (!is_true(holds)) return false;
    left = std::move(right);
  }
  return true;
}

/// The operands after the first `skipped`, with starred ones spread out.
Arguments Evaluator::evaluate_items(const Place& place, const Term& term, size_t skipped) {
  Arguments items;
  for (const int position : std::span(term.operands).subspan(skipped)) {
    const Term& item = place.expression[position];
    if (item.kind == Term::Kind::Keyword) {
      items.keywords.emplace_back(item.name, evaluate(place, item.operands[0]));
    } else if (item.kind == Term::Kind::Starred) {
      const Value spread = evaluate(place, item.operands[0]);
      if (!spread.is<Sequence>())
        fail_here(item.span, fmt::format("* takes a tuple or a list, not {}", to_string(spread)));
      std::ranges::copy(spread.as<Sequence>()->items(), std::back_inserter(items.positional));
    } else {
      items.positional.push_back(evaluate(place, position));
    }
  }
  return items;
}

Value Evaluator::invoke(const Value& callee, const Arguments& arguments, Span span) {
  const Scoped site(latest_call_, span);
  return call(builder_, callee, arguments);
}

Value Evaluator::call_member(const Place& place, const Term& term, const Value& object) {
  Arguments arguments = evaluate_items(place, term, 1);
  if (object.is<Group>()) return invoke(attribute(builder_, object, term.name), arguments, term.span);
  if (const std::optional<Value> function = find_users_function(term.name, place.frame)) {
    arguments.positional.insert(arguments.positional.begin(), object);
    return invoke(*function, arguments, term.span);
  }
  const Scoped site(latest_call_, term.span);
  return call_method(builder_, object, term.name, arguments);
}

Value Evaluator::numpy_member(const Place& place, const Term& term) {
  std::optional<Value> member = term.kind == Term::Kind::Attribute ? find_constant(term.name) : std::nullopt;
  if (!member) member = find_function(term.name);
  if (term.kind == Term::Kind::MethodCall)
    return invoke(member ? *member : find_callee(term, place.frame), evaluate_items(place, term, 1), term.span);
  if (!member) names_.fail_unknown(term, nullptr);
  return *member;
}

Value Evaluator::look_up(const Term& term, const Frame& frame) {
  const Referent referent = names_.resolve(term.name, frame.scope);
  switch (referent.kind) {
    case Referent::Kind::Slot: return frame.slots[referent.index].get();
    case Referent::Kind::Definition: return value_of(referent.index);
    case Referent::Kind::BuiltIn: return built_in(term.name);
    default: names_.fail_unknown(term, frame.scope);
  }
}

Value Evaluator::built_in(const std::string& name) {
  const TensorType counter{DType::I64, {}};
  if (name == "replicas") return builder_.replicas();
  if (name == "replica") {
    if (!replica_) replica_ = builder_.add({name, Variable::Role::Replica}, counter, {.varies = "'replica'"});
    return *replica_;
  }
  if (name == "step") {
    // Each routine puts its own counter in the place of this one, so only an `init` sees its value.
    if (!step_)
      step_ = builder_.add({.role = Variable::Role::Weight, .load = [counter] { return HostTensor(counter); }}, counter,
                           {.varies = "'step'"});
    return *step_;
  }
  const std::optional<Value> constant = find_constant(name);
  return constant ? *constant : find_function(name).value();
}

/// Nothing if a call of this name means a built-in function, or is unknown.
std::optional<Value> Evaluator::find_users_function(const std::string& name, const Frame& frame) {
  if (frame.scope != nullptr && frame.scope->slots.contains(name)) {
    const Value& local = frame.slots[frame.scope->slots.at(name)].value;
    if (is_callable(local)) return local;
  }
  const Referent referent = names_.resolve_call(name, frame.scope);
  if (referent.kind != Referent::Kind::Slot && referent.kind != Referent::Kind::Definition) return std::nullopt;
  Value value = referent.kind == Referent::Kind::Slot ? frame.slots[referent.index].get() : value_of(referent.index);
  if (!is_callable(value)) fail("'{}' is {}, not a function", name, to_string(value));
  return value;
}

Value Evaluator::find_callee(const Term& term, const Frame& frame) {
  std::optional<Value> function = find_users_function(term.name, frame);
  if (!function) function = find_function(term.name);
  if (!function) names_.fail_unknown(term, frame.scope);
  return *function;
}

}  // namespace tjit
