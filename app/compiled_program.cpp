#include "app/compiled_program.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/plan/serialise.hpp"
#include "core/support/format.hpp"
#include "core/support/hash.hpp"

namespace tjit::app {
namespace {

using Role = Variable::Role;

std::string_view bytes_in(const HostTensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.type().bytes())};
}

/// Hashes that are equal, between two programs, for what computes the same from variables of the same names.
class Meanings {
 public:
  explicit Meanings(const Program& program) : program_(program) {
    for (NodeId id = 0; id < program.graph.size(); ++id) {
      const Node& node = program.graph[id];
      const auto* parameter = node.as<op::Parameter>();
      std::string text =
          parameter != nullptr ? identity_of(program.variables[parameter->variable]) : to_string(node.op);
      for (const NodeId operand : node.operands) text += nodes_[operand];
      nodes_.push_back(content_hash({text, to_string(node.type)}));
    }
  }

  const std::string& of(NodeId node) const { return nodes_[node]; }

  std::string of(const Routine& routine) const {
    std::string text = routine.until ? of(*routine.until) : "";
    for (const auto& [name, node] : routine.outputs) text += content_hash({name, of(node)});
    // Variables are numbered as they are first met, so their order may differ.
    std::vector<std::string> updates;
    for (const auto& [variable, node] : routine.updates)
      updates.push_back(of(program_.variables[variable].node) + of(node));
    std::ranges::sort(updates);
    return fmt::format("{} {}", text, fmt::join(updates, ""));
  }

 private:
  /// A literal has no name, and is known by its elements.
  static std::string identity_of(const Variable& variable) {
    const bool is_literal = variable.name.empty() && variable.load;
    return is_literal ? content_hash({bytes_in(variable.load())}) : "variable " + variable.name;
  }

  const Program& program_;
  std::vector<std::string> nodes_;
};

/// Gives the compiled program the wanted one's first values. False if its code cannot start from them.
bool adopt_values(Program& compiled, const Meanings& own, const Program& wanted, const Meanings& others) {
  std::map<std::string, const Variable*> by_meaning;
  for (const Variable& variable : wanted.variables) {
    if (variable.load || variable.init) by_meaning[others.of(variable.node)] = &variable;
  }
  for (Variable& variable : compiled.variables) {
    const auto found = by_meaning.find(own.of(variable.node));
    if (found == by_meaning.end()) {
      if (variable.load || variable.init || variable.role == Role::Replica) continue;
      if (variable.role == Role::State) return false;
      // Only what will not run, or will be replaced, reads it.
      variable.load = [type = compiled.graph.type(variable.node)] { return HostTensor(type); };
    } else if (const Variable& given = *found->second; given.load) {
      if (variable.init && variable.role == Role::Weight) return false;
      variable.load = given.load;
    } else if (!variable.init || own.of(*variable.init) != others.of(*given.init)) {
      return false;
    }
  }
  return true;
}

/// Whether an `init` that still counts would start from another's that has been replaced.
bool has_stale_init(const Program& program) {
  std::vector<bool> is_stale(program.graph.size());
  for (NodeId id = 0; id < program.graph.size(); ++id) {
    const Node& node = program.graph[id];
    is_stale[id] = std::ranges::any_of(node.operands, [&](NodeId operand) { return is_stale[operand]; });
    if (!node.is<op::Parameter>()) continue;
    const Variable& variable = program.variables[node.as<op::Parameter>()->variable];
    if (variable.init && !variable.load && is_stale[*variable.init]) return true;
    is_stale[id] = variable.init && variable.load;
  }
  return false;
}

}  // namespace

LoadedGraph as_compiled(const CompiledFolder& folder, const std::string& source, LoadedGraph wanted) {
  if (folder.format != plan::kFormatVersion || wanted.chunking) return wanted;
  if (plan::fingerprint(wanted.program) == folder.fingerprint) return wanted;
  Program compiled = load_graph(source, folder.load).program;
  if (plan::fingerprint(compiled) != folder.fingerprint) return wanted;

  const Meanings own(compiled);
  const Meanings others(wanted.program);
  std::vector<RoutineRun> runs;
  for (const auto& [index, steps] : wanted.runs) {
    const Routine& routine = wanted.program.routines[index];
    const auto found = std::ranges::find(compiled.routines, routine.name, &Routine::name);
    if (found == compiled.routines.end() || own.of(*found) != others.of(routine)) return wanted;
    runs.push_back({static_cast<int>(found - compiled.routines.begin()), steps});
  }
  if (!adopt_values(compiled, own, wanted.program, others) || has_stale_init(compiled)) return wanted;
  wanted.program = std::move(compiled);
  wanted.runs = std::move(runs);
  return wanted;
}

}  // namespace tjit::app
