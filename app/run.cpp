#include "app/run.hpp"

#include <map>

#include "app/monitor.hpp"
#include "app/output.hpp"
#include "app/signals.hpp"
#include "app/trace.hpp"
#include "core/runtime/cluster.hpp"

namespace tjit::app {
namespace {

std::vector<std::string> result_names(const Program& program) {
  std::vector<std::string> names;
  for (const Routine& routine : program.routines) {
    for (const Routine::Output& output : routine.outputs) names.push_back(output.name);
  }
  for (const Variable& variable : program.variables) {
    if (variable.role == Variable::Role::State) names.push_back(variable.name);
  }
  return names;
}

Outcome run_routines(const Options& options, Job& job) {
  const Program& program = job.graph().program;
  // A long run should not find out at its end that it has nowhere to write.
  if (job.most_steps() > 1 && !options.out.empty() && cluster::rank() == 0) const ResultWriter trial(options.out, {});
  Execution& execution = job.link(program, job.most_steps());

  defer_interrupts();
  for (const RoutineRun& run : job.graph().runs) {
    Monitor monitor(program, program.routines[run.routine], run.steps, options.log_every);
    execution.run(run, [&](int64_t step) {
      const bool saves = options.save_every > 0 && step % options.save_every == 0;
      if ((saves || monitor.wants_log(step)) && !execution.settle()) return false;
      if (monitor.wants_log(step)) monitor.log(step, execution.outputs(run.routine));
      if (saves && cluster::rank() == 0) write_tensors(options.out, execution.results());
      monitor.advance(step);
      return !poll_interrupt();
    });
    if (interrupting_signal() != 0) break;
  }
  return {.results = execution.results()};
}

void write(const Options& options, Outcome& outcome) {
  if (!outcome.writer) return write_tensors(options.out, outcome.results);
  for (size_t i = 0; i < outcome.results.size(); ++i) {
    outcome.writer->write(outcome.streamed.size() + i, outcome.results[i].tensor);
  }
  outcome.writer->publish();
}

/// The outputs, or the states if there is no output.
void print(const Outcome& outcome, std::vector<std::string> shown) {
  std::map<std::string, std::pair<const TensorType*, const HostTensor*>> printable;
  for (const auto& [name, tensor] : outcome.results) printable[name] = {&tensor.type(), &tensor};
  for (const auto& [whole, ends] : outcome.streamed) printable[whole.name] = {&whole.type, &ends};
  if (shown.empty()) {
    for (const NamedTensor& result : outcome.results) shown.push_back(result.name);
  }
  for (const std::string& name : shown) {
    const auto found = printable.find(name);
    if (found == printable.end()) continue;
    const std::string summary = summary_of(*found->second.second);
    const char separator = summary.find('\n') == std::string::npos ? ' ' : '\n';
    print_line(fmt::format("{}: {} ={}{}", name, to_string(*found->second.first), separator, summary));
  }
}

ExitStatus conclude(const Options& options, Outcome outcome, const LoadedGraph& graph, Expectations& expectations) {
  if (cluster::rank() != 0) return ExitStatus::Success;
  if (interrupting_signal() != 0) {
    if (!options.out.empty()) write(options, outcome);
    note(options.out.empty() ? "interrupted" : fmt::format("interrupted; the state is in {}", options.out));
    return ExitStatus::Success;
  }
  for (const auto& [name, tensor] : outcome.results) expectations.compare(name, tensor);
  const bool as_expected = expectations.report();
  if (as_expected && !options.out.empty()) write(options, outcome);
  print(outcome, graph.shown);
  return as_expected ? ExitStatus::Success : ExitStatus::Mismatch;
}

}  // namespace

ExitStatus run_command(const Options& options) {
  Job job(options);
  Expectations expectations(options, result_names(job.graph().program));
  Outcome outcome = job.graph().chunking ? run_in_chunks(options, job, expectations) : run_routines(options, job);
  job.end_stage("run");
  const ExitStatus status = conclude(options, std::move(outcome), job.graph(), expectations);
  job.end_stage("write");
  job.finish();
  if (options.profile) {
    const std::optional<DeviceLimits> limits = limits_for(options, job.backend().name());
    note(options.format == "text" ? job.profile().table(limits)
                                  : render("profile", job.profile().describe(limits), options.format));
  }
  Trace trace(options.trace);
  trace.add(std::string(job.backend().name()), job.profile());
  trace.write();
  return status;
}

}  // namespace tjit::app
