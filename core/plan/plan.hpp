#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/graph/graph.hpp"

/// A compiled program as plain data: no pointers, and no tie to a context. It is all that the runtime sees.
namespace tjit::plan {

struct Buffer {
  enum class Role : uint8_t {
    Input,
    Weight,
    State,
    Replica,
    Derived,    ///< Computed from weights by the set-up, and read-only from then on.
    Output,     ///< Of one routine; also its `until`.
    Spare,      ///< Takes the next value of a state that cannot be updated in place.
    Fault,      ///< An i64 scalar that starts at 0, and keeps the first index that failed a check.
    Temporary,  ///< Lives within one step of one procedure.
  };

  std::string name;
  TensorType type;
  Role role = Role::Temporary;
  int variable = -1;         ///< The program's variable, for the first four roles.
  bool initialised = false;  ///< The set-up computes this variable's first value, so there is nothing to load.
  int64_t offset = 0;        ///< Of a temporary, in its procedure's pool.
};

/// One source file, and what the backend's compiler made of it.
struct Module {
  std::string source;
  std::string binary;
};

/// In C:    void NAME(void* const* arguments, long begin, long end, char* scratch), for the items from begin to end.
///          `scratch` is the calling thread's own, 64-byte aligned. Long runs of consecutive items are cheapest.
/// In CUDA: extern "C" __global__ void NAME(pointers..., scalars...), one block an item, with dynamic shared memory.
/// Scalars follow the pointers, and take 64 bits each.
struct Kernel {
  std::string name;
  int module = 0;
  int64_t items = 1;
  int threads = 1;
  int64_t scratch_bytes = 0;
  int64_t operations = 0;  ///< An estimate of its arithmetic, counted in elements.
  int64_t bytes = 0;       ///< An estimate of what it reads and writes.
};

struct Argument {
  int buffer = 0;
  int64_t offset = 0;  ///< In bytes. The launch may touch any part of the buffer.
  bool written = false;
};

struct KernelCall {
  int kernel = 0;
  std::vector<Scalar> scalars;
};

/// For each of `batch`, c[m, n] = a[m, k] @ b[k, n], by the device's library. The arguments are a, b and c.
struct MatmulCall {
  /// Strides in elements. Either `row` or `column` is 1, and the other spans that axis; c's `column` is 1.
  struct Matrix {
    DType dtype = DType::F32;
    int64_t batch = 0;
    int64_t row = 0;
    int64_t column = 0;
  };
  int64_t batch = 1, m = 1, n = 1, k = 1;
  Matrix a, b, c;
  bool allows_tf32 = false;
  bool has_bias = false;  ///< A fourth argument, n values of c's dtype, is added to each row before c is rounded.
};

/// Combines the first argument's buffer across replicas, into the second's.
struct AllReduceCall {
  Reduction reduction = Reduction::Sum;
};

struct Launch {
  std::variant<KernelCall, MatmulCall, AllReduceCall> call;
  std::vector<Argument> arguments;
  std::vector<int> origins;   ///< Where the user wrote what it computes.
  double arithmetic = 0;      ///< The operations that the graph asks of it, with two for a multiply-add.
  std::vector<NodeId> nodes;  ///< Of the graph as it was scheduled. Only a plan fresh from the compiler has them.
  int stream = 0;
  std::vector<int> waits;  ///< Earlier launches, on other streams, that must have ended first.
};

/// Where one of the user's values lives, and why.
struct Placement {
  enum class Mode : uint8_t { Virtual, Local, Device };
  int origin = 0;
  Mode mode = Mode::Virtual;
  std::string reason;
};

/// The set-up, or one step of a routine.
struct Procedure {
  struct Swap {
    int state;
    int spare;
  };
  /// If the buffer holds N other than 0, the run fails with "index N " + complaint.
  struct Check {
    int buffer;
    int origin;
    std::string complaint;
  };

  std::string name;
  std::vector<Launch> launches;  ///< In an order that is valid on one stream.
  std::vector<int> outputs;      ///< Buffers, in the order of the routine's outputs.
  std::vector<Swap> swaps;       ///< Buffers that trade places after each step.
  std::vector<Check> checks;
  std::optional<int> until;
  /// Lets a device skip the steps that were queued after the last. Its arguments are `until` and an i64 count of the
  /// skipped steps. If the first is true, it adds to the second, and the step's launches do not run.
  std::optional<Launch> gate;
  std::vector<Placement> placements;
  int64_t pool_bytes = 0;  ///< For its temporaries.
};

struct Plan {
  std::string target;
  Origins origins;
  std::vector<Buffer> buffers;  ///< Only what some procedure uses, and every state that has a first value.
  std::vector<Module> modules;
  std::vector<Kernel> kernels;
  Procedure setup;                  ///< Runs once after the variables are loaded.
  std::vector<Procedure> routines;  ///< In the program's order.
};

/// Calls `visit` with the set-up and then with each routine.
template <class AnyPlan, class Visit>
void for_each_procedure(AnyPlan& plan, Visit visit) {
  visit(plan.setup);
  for (auto& routine : plan.routines) visit(routine);
}

}  // namespace tjit::plan
