#include <cmath>

#include "app/backends.hpp"
#include "app/expectations.hpp"
#include "app/job.hpp"
#include "app/output.hpp"
#include "core/reference/reference.hpp"
#include "core/runtime/cluster.hpp"

namespace tjit::app {
namespace {

Results interpret(const LoadedGraph& graph, int replicas) {
  const Program& program = graph.program;
  Interpreter interpreter(program, replicas);
  Results results;
  for (const auto& [index, steps] : graph.runs) {
    const Routine& routine = program.routines[index];
    const std::vector<HostTensor> outputs = interpreter.run(routine, steps);
    for (size_t i = 0; i < outputs.size(); ++i) results[routine.outputs[i].name] = outputs[i];
  }
  for (int id = 0; id < std::ssize(program.variables); ++id) {
    const Variable& variable = program.variables[id];
    if (variable.role == Variable::Role::State) results[variable.name] = interpreter.value_of(id);
  }
  return results;
}

/// Sums may be regrouped, so an element's error follows the tensor's largest value and not its own.
Tolerance tolerance_in_norm(const HostTensor& expected) {
  Tolerance tolerance = default_tolerance(expected.type().dtype);
  const int64_t size = expected.type().size();
  for (int64_t i = 0; i < size; ++i) {
    const double magnitude = std::abs(expected.at(i).as_double());
    if (std::isfinite(magnitude)) tolerance.absolute = std::max(tolerance.absolute, tolerance.relative * magnitude);
  }
  return tolerance;
}

bool agrees(const Options& options, const Job& job, Execution& execution, const Results& reference) {
  bool all_agree = true;
  for (const auto& [name, actual] : execution.results()) {
    const HostTensor& expected = reference.at(name);
    const auto difference =
        difference_between(actual, expected, chosen_tolerance(options, tolerance_in_norm(expected)));
    print_line(fmt::format("{}: {}: {} {}", job.backend().name(), name, to_string(actual.type()),
                           difference ? "differs: " + *difference : "agrees"));
    all_agree = all_agree && !difference;
  }
  return all_agree;
}

}  // namespace

ExitStatus verify_command(const Options& options) {
  std::optional<Results> reference;
  ExitStatus status = ExitStatus::Success;
  for (const Options& each : for_each_backend(options)) {
    Job job(each);
    Execution& execution = job.link(job.graph().program, job.most_steps());
    for (const RoutineRun& run : job.graph().runs) execution.run(run);
    job.end_stage("run");
    if (cluster::rank() == 0) {
      if (!reference) reference = interpret(job.graph(), options.load.replicas * cluster::size());
      if (!agrees(options, job, execution, *reference)) status = ExitStatus::Mismatch;
    }
    job.end_stage("interpret");
    job.finish();
  }
  return status;
}

}  // namespace tjit::app
