#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/graph/graph.hpp"
#include "core/tensor/host_tensor.hpp"

namespace tjit {

/// A tensor that comes from outside the graph. A group gives one for each tensor that is used.
struct Variable {
  enum class Role : uint8_t {
    Input,
    Weight,   ///< Also the data of a literal array, which has no name.
    State,    ///< Also a routine's `step`.
    Replica,  ///< The i64 scalar that the runtime sets to the replica's number.
  };

  std::string name;  ///< As files know it: an alias, or NAME.key in a group.
  Role role = Role::Input;
  NodeId node = 0;  ///< Its Parameter.
  /// Its first value is `load()`, of the node's type, or else `init`, in which a Parameter is that variable's first
  /// value. One that the routines do not need may have neither.
  std::function<HostTensor()> load;
  std::optional<NodeId> init;
};

/// What one step computes. Every node sees the state as it was before the step.
struct Routine {
  struct Output {
    std::string name;
    NodeId node;
  };
  struct Update {
    int variable;
    NodeId node;
  };

  std::string name;
  std::vector<Output> outputs;  ///< A state named as an output is not here: its last value is a result anyway.
  std::vector<Update> updates;
  std::optional<NodeId> until;
  int64_t steps = 1;

  /// The nodes that a step gives: its outputs, then its updates, and then its `until`.
  std::vector<NodeId> roots() const;
};

/// A graph file with every shape known: all that the compiler and the interpreter need.
struct Program {
  Graph graph;
  std::vector<Variable> variables;
  std::vector<Routine> routines;
};

}  // namespace tjit
