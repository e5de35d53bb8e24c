#pragma once

#include <string>
#include <vector>

#include "core/graph/computation.hpp"
#include "core/graph/program.hpp"
#include "core/plan/plan.hpp"

namespace tjit {

/// All that a program asks for, as results of one computation, so that a node is optimised alike wherever it is used.
/// Buffers are numbered as in `buffers`, which starts with the program's variables, so a Parameter names its buffer.
struct Agenda {
  /// Puts `computation.results[result]` in a buffer.
  struct Write {
    int result;
    int buffer;
  };
  struct Task {
    std::string name;
    std::vector<Write> outputs;
    std::vector<Write> updates;  ///< These replace a value that the task may also read.
    std::vector<plan::Procedure::Check> checks;
    bool has_until = false;  ///< Then that is the last output.
  };

  Computation computation;
  std::vector<plan::Buffer> buffers;
  std::vector<Task> first_values;  ///< In order: each may read what those before it wrote.
  std::vector<Task> routines;

  std::vector<NodeId> results_of(const Task& task) const;
};

Agenda make_agenda(const Program& program);

}  // namespace tjit
