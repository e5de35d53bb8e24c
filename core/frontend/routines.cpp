#include "core/frontend/routines.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/frontend/lexer.hpp"
#include "core/support/find_position.hpp"
#include "core/support/text.hpp"

namespace tjit {
namespace {

using Leaves = std::vector<std::pair<std::string, Value>>;

/// The parts of a group or of a tuple of tensors as NAME.key, and anything else as NAME alone.
Leaves leaves_of(const std::string& name, const Value& value) {
  Leaves leaves;
  const auto* tuple = value.as<Sequence>();
  if (const auto* group = value.as<Group>()) {
    for (const std::string& key : group->keys()) leaves.emplace_back(fmt::format("{}.{}", name, key), group->at(key));
  } else if (tuple != nullptr && !tuple->is_list() && std::ranges::any_of(tuple->items(), &Value::is<Tensor>)) {
    for (const Value& item : tuple->items()) leaves.emplace_back(fmt::format("{}.{}", name, leaves.size()), item);
  } else {
    leaves.emplace_back(name, value);
  }
  return leaves;
}

/// Makes the routine see `to` wherever it saw `from`, by copying the nodes in between.
void substitute(Graph& graph, Routine& routine, NodeId from, NodeId to) {
  const std::vector<bool> needed = reachable(graph, routine.roots());
  std::unordered_map<NodeId, NodeId> copies{{from, to}};
  const auto renamed = [&](NodeId id) { return copies.contains(id) ? copies.at(id) : id; };
  for (NodeId id = from + 1; id < std::ssize(needed); ++id) {
    if (!needed[id]) continue;
    const Node& node = graph[id];
    std::vector<NodeId> operands = node.operands;
    std::ranges::transform(operands, operands.begin(), renamed);
    if (operands == node.operands) continue;
    graph.set_origin(node.origin);
    copies[id] = graph.add(node.op, node.type, std::move(operands));
  }
  graph.set_origin(0);
  for (Routine::Output& output : routine.outputs) output.node = renamed(output.node);
  for (Routine::Update& update : routine.updates) update.node = renamed(update.node);
  if (routine.until) routine.until = renamed(*routine.until);
}

/// What a file with no [routines] does.
RoutineDefinition implicit_routine(const Document& document) {
  RoutineDefinition routine{{"main", {}}};
  for (const Definition& definition : document.definitions) {
    if (definition.kind == Definition::Kind::Output) routine.outputs.push_back(definition);
    if (definition.next) routine.updates.push_back(definition);
  }
  return routine;
}

class RoutineMaker {
 public:
  RoutineMaker(const Names& names, Declarations& declarations, Builder& builder, const LoadOptions& options,
               LoadedGraph& graph)
      : names_(names),
        declarations_(declarations),
        evaluator_(declarations.evaluator()),
        builder_(builder),
        options_(options),
        result_(graph),
        has_routines_(!names.document().routines.empty()),
        defined_(has_routines_ ? names.document().routines : std::vector{implicit_routine(names.document())}) {}

  void run() {
    choose();
    const std::vector<std::vector<int>> outputs = choose_outputs();
    for (size_t i = 0; i < chosen_.size(); ++i) result_.program.routines.push_back(make(*chosen_[i], outputs[i]));
    for (RoutineRun& turn : result_.runs) {
      if (turn.steps == kUnsaid) turn.steps = options_.steps.value_or(result_.program.routines[turn.routine].steps);
    }
    add_other_states();
    if (names_.uses_step()) add_step_counters();
    for (const auto& [index, names] : shown_) result_.shown.insert(result_.shown.end(), names.begin(), names.end());
    if (options_.check_only) return;
    if (!options_.sources_optional) builder_.require_sources(shown_states_);
    check_results();
  }

 private:
  static constexpr int64_t kUnsaid = -1;

  void add_run(const RoutineDefinition& routine, int64_t steps) {
    const int position = find_position(chosen_, &routine);
    if (position == std::ssize(chosen_)) chosen_.push_back(&routine);
    result_.runs.push_back({position, steps});
  }

  void choose() {
    if (options_.steps.value_or(0) < 0) fail("--steps cannot be negative");
    std::vector<std::string> names;
    for (const RoutineDefinition& routine : defined_) {
      names.push_back(routine.name);
      if (options_.routines.empty()) add_run(routine, kUnsaid);
    }
    for (const std::string& choice : options_.routines) {
      const size_t colon = choice.find(':');
      const std::string name = choice.substr(0, colon);
      const auto routine = std::ranges::find(defined_, name, &RoutineDefinition::name);
      if (routine == defined_.end()) {
        fail("--routine {}: the graph has no routine '{}'{}", choice, name,
             has_routines_ ? suggestion_or_choices(name, names) : ", and no [routines]");
      }
      add_run(*routine,
              colon == std::string::npos ? kUnsaid : parse_count(choice.substr(colon + 1), "--routine " + choice));
    }
  }

  /// For each chosen routine. A name given to --output goes to the routines that list it, or else to the last to run.
  std::vector<std::vector<int>> choose_outputs() const {
    std::vector<std::vector<int>> listed;
    for (const RoutineDefinition* routine : chosen_) {
      listed.emplace_back();
      for (const Mention& output : routine->outputs) {
        const std::optional<int> index = names_.find(output.name);
        listed.back().push_back(index ? *index : names_.find_public(output.name).value());
      }
    }
    if (options_.outputs.empty()) return listed;

    std::vector<std::vector<int>> outputs(chosen_.size());
    for (const std::string& name : options_.outputs) {
      const std::optional<int> index = names_.find_public(name);
      if (!index) {
        fail("--output {0}: the graph has no name '{0}'{1}", name,
             suggestion_or_choices(name, names_.public_names(is_value)));
      }
      bool is_listed = false;
      for (size_t i = 0; i < chosen_.size(); ++i) {
        if (std::ranges::count(listed[i], *index) == 0) continue;
        outputs[i].push_back(*index);
        is_listed = true;
      }
      if (!is_listed) outputs[result_.runs.back().routine].push_back(*index);
    }
    return outputs;
  }

  Routine make(const RoutineDefinition& definition, const std::vector<int>& outputs) {
    Routine routine{.name = definition.name};
    std::set<int> seen;
    for (const int index : outputs) {
      if (seen.insert(index).second) add_output(routine, index);
    }
    for (const Mention& state : definition.updates)
      add_update(routine, state.name, names_[names_.find(state.name).value()].next.value());
    for (const Binding& update : definition.next) add_update(routine, update.name, update.value.value());
    if (definition.until) routine.until = until(definition.name, *definition.until);
    if (definition.steps) routine.steps = steps(*definition.steps);
    return routine;
  }

  void add_output(Routine& routine, int index) {
    const Definition& definition = names_[index];
    const Value value = evaluator_.value_of(index);
    shown_[index].clear();
    evaluator_.on_behalf_of(definition.name, definition.span, [&] {
      for (const auto& [name, leaf] : leaves_of(definition.public_name(), value)) {
        const Tensor tensor = to_tensor(builder_, leaf);
        shown_[index].push_back(name);
        if (definition.kind == Definition::Kind::State) {
          shown_states_.push_back(Builder::variable_of(tensor));
        } else {
          routine.outputs.push_back({name, tensor.id()});
        }
      }
    });
  }

  void add_update(Routine& routine, const std::string& name, const Expression& next) {
    const Value state = evaluator_.value_of(names_.find(name).value());
    evaluator_.on_behalf_of(name, next.span, [&] {
      const Value value = evaluator_.evaluate(next);
      if (state.is<Group>() != value.is<Group>())
        fail("'{}' is {}, but its next value is {}", name, to_string(state), to_string(value));
      if (!state.is<Group>()) return add_update(routine, name, *state.as<Tensor>(), value);
      const std::vector<std::string> keys = state.as<Group>()->keys();
      std::vector<std::string> unshared;
      std::ranges::set_symmetric_difference(keys, value.as<Group>()->keys(), std::back_inserter(unshared));
      if (!unshared.empty())
        fail("'{}' and its next value must have the same keys, but only one has {}", name, listing(unshared));
      for (const std::string& key : keys) {
        add_update(routine, fmt::format("{}.{}", name, key), *state.as<Group>()->at(key).as<Tensor>(),
                   value.as<Group>()->at(key));
      }
    });
  }

  void add_update(Routine& routine, const std::string& name, Tensor state, const Value& value) {
    const Tensor next = to_tensor_like(builder_, value, state.dtype());
    if (next.type() != state.type())
      fail("'{}' is {}, but its next value is {}", name, to_string(state.type()), to_string(next.type()));
    routine.updates.push_back({Builder::variable_of(state), next.id()});
  }

  NodeId until(const std::string& routine, const Expression& condition) {
    return evaluator_.on_behalf_of(routine + ".until", condition.span, [&] {
      const Tensor ends = to_tensor(builder_, evaluator_.evaluate(condition));
      if (ends.type() != TensorType{DType::Bool, {}})
        fail("'until' must be a bool scalar, not {}", to_string(ends.type()));
      return ends.id();
    });
  }

  int64_t steps(const Expression& count) {
    return evaluator_.at(count.span, [&] {
      const int64_t number = to_integer(builder_, evaluator_.evaluate(count), "'steps'");
      if (number < 0) fail("'steps' cannot be negative");
      return number;
    });
  }

  /// Evaluating a state, and each tensor of a group, adds it to the program.
  void add_other_states() {
    for (int index = 0; index < names_.size(); ++index) {
      if (names_[index].kind != Definition::Kind::State) continue;
      try {
        evaluator_.at(names_[index].span, [&] { leaves_of("", evaluator_.value_of(index)); });
      } catch (const MissingSource&) {
        // Had a chosen routine needed it, that would already have failed.
        continue;
      }
    }
  }

  void add_step_counters() {
    Graph& graph = builder_.graph();
    for (const RoutineDefinition& definition : defined_) {
      const Tensor counter = declarations_.add_step_counter(has_routines_ ? &definition : nullptr);
      const int position = find_position(chosen_, &definition);
      if (position == std::ssize(chosen_)) continue;
      Routine& routine = result_.program.routines[position];
      if (const std::optional<Tensor> step = evaluator_.step()) substitute(graph, routine, step->id(), counter.id());
      const NodeId next = evaluator_.on_behalf_of("step", definition.span, [&] {
        return graph.map(ScalarOp::Add, {counter.id(), graph.constant(Scalar::from_int(DType::I64, 1))});
      });
      routine.updates.push_back({Builder::variable_of(counter), next});
    }
  }

  /// An alias such as "p.a" can meet a tensor of a group.
  void check_results() const {
    std::vector<std::string> results;
    for (const Variable& variable : result_.program.variables) {
      if (variable.role == Variable::Role::State) results.push_back(variable.name);
    }
    for (const auto& [index, names] : shown_) {
      if (names_[index].kind != Definition::Kind::State) results.insert(results.end(), names.begin(), names.end());
    }
    if (results.empty()) {
      fail_at(names_.source(), chosen_[0]->span, "there is nothing to compute: {}, or choose a node with --output",
              has_routines_ ? "give a routine some 'outputs'" : "add [outputs] or [state]");
    }
    std::ranges::sort(results);
    if (const auto twice = std::ranges::adjacent_find(results); twice != results.end()) {
      fail("{} has two results that are both called '{}'; give one another alias", names_.source().path(), *twice);
    }
  }

  const Names& names_;
  Declarations& declarations_;
  Evaluator& evaluator_;
  Builder& builder_;
  const LoadOptions& options_;
  LoadedGraph& result_;
  bool has_routines_;
  std::vector<RoutineDefinition> defined_;
  std::vector<const RoutineDefinition*> chosen_;
  std::map<int, std::vector<std::string>> shown_;  ///< The results of each definition.
  std::vector<int> shown_states_;
};

}  // namespace

void add_routines(const Names& names, Declarations& declarations, Builder& builder, const LoadOptions& options,
                  LoadedGraph& graph) {
  RoutineMaker(names, declarations, builder, options, graph).run();
}

}  // namespace tjit
