#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/graph/program.hpp"

namespace tjit {

/// Gives the value of a variable, by its number.
using VariableReader = std::function<HostTensor(int variable)>;

/// A value on each replica.
using Replicated = std::vector<HostTensor>;
/// Is shown each node that is evaluated, in order.
using NodeObserver = std::function<void(NodeId id, std::span<const Replicated> operands, const Replicated& value)>;

/// The values of `roots`, computed plainly from the graph as it is: integers are exact, sums are accumulated wide, and
/// every node is rounded to its type. Asks only for the variables that it needs. An index out of range fails.
std::vector<HostTensor> evaluate_nodes(const Graph& graph, std::span<const NodeId> roots, const VariableReader& read);

/// Runs a program step by step, as `replicas` copies in lockstep. The results are replica 0's.
class Interpreter {
 public:
  struct Step {
    std::vector<HostTensor> outputs;  ///< In the order of the routine's.
    bool ends_routine = false;        ///< Its `until` was true.
  };

  explicit Interpreter(const Program& program, int replicas = 1, NodeObserver observe = {});

  Step step(const Routine& routine);
  /// Takes `steps` steps, or fewer if `until` says so, and gives the outputs of the last.
  std::vector<HostTensor> run(const Routine& routine, int64_t steps);
  /// The present value of a variable.
  HostTensor value_of(int variable);
  /// Replaces the present value of a variable, on every replica.
  void assign(int variable, const HostTensor& value);

 private:
  const Replicated& first_value(int variable);
  const Replicated& present_value(int variable);

  const Program& program_;
  int replicas_;
  NodeObserver observe_;
  std::vector<Replicated> first_;    ///< Empty until it is needed.
  std::vector<Replicated> present_;  ///< Empty until it has changed.
};

}  // namespace tjit
