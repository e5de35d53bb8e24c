#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/graph/program.hpp"

namespace tjit {

/// The command line's choices, as the user typed them.
struct LoadOptions {
  std::vector<std::string> settings;  ///< --set NAME=NUMBER
  std::vector<std::string> inputs;    ///< --input NAME=FILE, NAME=NUMBER or FILE
  std::vector<std::string> outputs;   ///< --output NAME
  std::vector<std::string> routines;  ///< --routine NAME[:STEPS]
  std::optional<int64_t> steps;       ///< --steps, for each routine that is given no number of its own
  std::string chunk;                  ///< --chunk DIM=N, or empty
  int replicas = 1;
  bool random = false;
  /// A typed value may lack a source, in which case its variable has neither `load` nor `init`.
  bool sources_optional = false;
  /// Evaluates every name and lists it in `names`, and lets values lack a source. The program is then not for running.
  bool check_only = false;
};

/// One line of `tjit check`.
struct NameInfo {
  std::string name;
  std::string kind;  ///< param, dimension, input, weight, state, function, node, output or routine
  std::string type;  ///< Such as "f32[2, 3]", or a plain value such as "64". A group has a line for each tensor.
};

/// A turn of one of the program's routines.
struct RoutineRun {
  int routine = 0;
  int64_t steps = 1;
};

struct Chunking;
struct Document;

struct LoadedGraph {
  /// Holds only the chosen routines, each once. A file with no [routines] has one, named "main". Every variable that
  /// they need has a source, and so has every state in the program.
  Program program;
  std::vector<RoutineRun> runs;  ///< In order. A routine may run several times.
  /// What to print, in the file's order: the routines' outputs, and states that are named as outputs.
  std::vector<std::string> shown;
  std::vector<NameInfo> names;
  std::string text;                          ///< Of the graph file.
  std::shared_ptr<const Chunking> chunking;  ///< Null without --chunk.
};

/// Under --chunk the program is for a slice of `length`, and its one routine takes a step for each slice.
struct Chunking {
  /// An input that changes at each step. Its variable's `load` gives the first slice.
  struct Input {
    std::string name;
    /// Of the variable's dtype. Inputs may be read on another thread, one call at a time.
    std::function<HostTensor(int64_t start, int64_t length)> read;
  };
  struct Output {
    std::string name;
    /// The axis along which the slices' results are joined. With none they are stacked along a new first axis.
    std::optional<int> axis;
    TensorType whole;  ///< After joining or stacking.
  };

  int64_t total = 0;
  int64_t length = 0;  ///< At most `total`.
  std::vector<Input> inputs;
  std::vector<Output> outputs;  ///< In the routine's order.
  /// For the last slice, if it is shorter. It has the same outputs, and states of the same names and types.
  std::optional<Program> last;
};

/// Reads a graph file and the headers of its data files. Their tensors are read when a variable's `load` is called.
LoadedGraph load_graph(const std::string& path, const LoadOptions& options);
LoadedGraph load_graph(Document document, const LoadOptions& options);

}  // namespace tjit
