#include <algorithm>

#include "app/backends.hpp"
#include "app/expectations.hpp"
#include "app/finite_check.hpp"
#include "app/job.hpp"
#include "app/kernel_audit.hpp"
#include "app/output.hpp"
#include "core/plan/serialise.hpp"
#include "core/reference/reference.hpp"
#include "core/runtime/cluster.hpp"
#include "core/support/text.hpp"

namespace tjit::app {
namespace {

/// The whole run on the interpreter.
struct Reference {
  Results results;
  std::vector<std::string> non_finite;  ///< What --check-finite found.
};

bool is_finite(const Results& results) {
  return std::ranges::none_of(results, [](const auto& result) { return find_non_finite(result.second).has_value(); });
}

Reference interpret(const LoadedGraph& graph, const Options& options) {
  const Program& program = graph.program;
  FiniteCheck finite(program);
  Interpreter interpreter(program, options.load.replicas * cluster::size(),
                          options.check_finite ? std::bind_front(&FiniteCheck::observe, &finite) : NodeObserver());
  Reference reference;
  for (const auto& [index, steps] : graph.runs) {
    const Routine& routine = program.routines[index];
    Interpreter::Step last;
    for (int64_t step = 1; step <= steps && !last.ends_routine; ++step) {
      finite.set_moment(fmt::format("in step {} of routine {}", step, printable(routine.name)));
      last = interpreter.step(routine);
    }
    for (size_t i = 0; i < last.outputs.size(); ++i) reference.results[routine.outputs[i].name] = last.outputs[i];
  }
  for (int id = 0; id < std::ssize(program.variables); ++id) {
    const Variable& variable = program.variables[id];
    if (variable.role == Variable::Role::State) reference.results[variable.name] = interpreter.value_of(id);
  }
  if (finite.given) reference.non_finite.push_back(*finite.given);
  if (finite.produced) reference.non_finite.push_back(*finite.produced);
  if (finite.held && reference.non_finite.empty() && !is_finite(reference.results))
    reference.non_finite.push_back(*finite.held);
  return reference;
}

/// All that an audit relies on: the launches, and the first so many buffers. What is added once a plan is generated,
/// and how its code is spelled, do not matter.
std::string outline_of(const plan::Plan& plan, size_t buffers) {
  plan::Plan outline{.buffers = plan.buffers, .setup = plan.setup, .routines = plan.routines};
  outline.buffers.resize(buffers);
  for (plan::Procedure& routine : outline.routines) routine.gate.reset();
  return plan::serialise(outline, "");
}

/// The compiler's account of a plan, unless another version made that plan. A folder may have been compiled for a
/// number of steps other than this run's.
std::optional<Explanation> explanation_of(const plan::Plan& plan, const Job& job) {
  GenerateOptions options = job.generate_options(job.most_steps());
  for (const bool repeats : {options.repeats, !options.repeats}) {
    options.repeats = repeats;
    Explanation explanation(job.graph().program, job.target(), job.toolchain().dialect(), options);
    const size_t buffers = explanation.plan.buffers.size();
    if (outline_of(explanation.plan, buffers) == outline_of(plan, buffers)) return explanation;
  }
  note("this tjit would not compile the same plan, so only the results are compared");
  return std::nullopt;
}

/// One backend's run, and what there is to say of it.
class Trial {
 public:
  explicit Trial(const Options& options) : options_(options), job_(options) {
    const Program& program = job_.graph().program;
    plan::Plan plan = job_.plan_for(program, job_.most_steps());
    if (cluster::rank() == 0) explanation_ = explanation_of(plan, job_);
    Watcher watcher;
    if (explanation_) watcher = std::bind_front(&KernelAudit::watch, &audit_.emplace(*explanation_, options));
    try {
      Execution& execution = job_.link(program, std::move(plan), job_.most_steps(), watcher);
      for (const RoutineRun& run : job_.graph().runs) execution.run(run);
      for (const auto& [name, tensor] : execution.results()) results_[name] = copy_of(tensor);
    } catch (const Error& error) {
      if (!audit_ || !audit_->fault) throw;
      // A faulty kernel may be why an index is out of range, and then the graph is not to blame.
      report_kernels(*audit_);
      throw Error(ExitStatus::Mismatch, fmt::format("after that the run failed: {}", error.what()));
    }
    job_.end_stage("run");
  }

  Job& job() { return job_; }
  const Results& results() const { return results_; }

  /// Prints the verdicts, and says whether all is well.
  bool report(const Reference& reference) const {
    if (audit_) report_kernels(*audit_);
    const bool results_agree = report_results(reference.results);
    if (!audit_) return results_agree;
    if (!results_agree && !audit_->fault) {
      say("no kernel errs by more than rounding, so the results differ by rounding that the graph magnifies, unless a "
          "rewrite of the graph is wrong; --opt=0 makes none");
    }
    const bool is_unexplained = reference.non_finite.empty() && !is_finite(results_);
    const auto& non_finite = audit_->stray_non_finite || !is_unexplained ? audit_->stray_non_finite : audit_->first_nan;
    if (non_finite)
      say(describe(*non_finite, "is the first to produce a NaN or an infinity that the reference does not have"));
    return results_agree && !audit_->fault && !non_finite;
  }

 private:
  void say(std::string_view text) const { print_line(fmt::format("{}: {}", job_.backend().name(), text)); }

  std::string describe(const KernelAudit::Finding& finding, std::string_view predicate) const {
    const Explanation::Procedure& procedure = explanation_.value().procedures[finding.procedure];
    const Explanation::Launch& launch = procedure.launches[finding.launch];
    std::string text =
        fmt::format("{} {}: launch {} {}{}{}", launch.facts.kernel, predicate, finding.launch,
                    finding.procedure == 0 ? "in " : fmt::format("in step {} of ", finding.step), procedure.title,
                    finding.replica == 0 ? "" : fmt::format(", on replica {}", finding.replica));
    text += "\n  nodes: " + launch.facts.brief_nodes(SIZE_MAX);
    text += fmt::format("\n  value: {}, {}", finding.value->name, to_string(finding.value->type));
    for (const std::string& line : parts_of(finding.what, '\n')) text += "\n  " + line;
    return text + describe_unchecked_sources(finding);
  }

  /// The fault may as well lie in a launch that prepared something for this one, in a form that only the two know.
  std::string describe_unchecked_sources(const KernelAudit::Finding& finding) const {
    const std::vector<Explanation::Procedure>& procedures = explanation_.value().procedures;
    const std::vector<plan::Argument>& arguments =
        explanation_.value().planned(finding.procedure).launches[finding.launch].arguments;
    std::string text;
    for (const Explanation::Procedure& procedure : procedures) {
      for (const Explanation::Value& value : procedure.values) {
        if (value.node >= 0 || std::ranges::count(arguments, value.buffer, &plan::Argument::buffer) == 0) continue;
        const LaunchFacts& writer = procedure.launches[value.writers[0]].facts;
        if (&procedure == &procedures[finding.procedure] && writer.launch == finding.launch) continue;
        text += fmt::format("\n  it reads {} from {}, launch {} in {}, which is checked only through it", value.name,
                            writer.kernel, writer.launch, procedure.title);
      }
    }
    return text;
  }

  void report_kernels(const KernelAudit& audit) const {
    if (audit.fault) return say(describe(*audit.fault, "is the first kernel that diverges"));
    const size_t indirect = audit.launched.size() - audit.compared.size();
    say(fmt::format("every kernel is within rounding of the reference ({}{})",
                    counted(std::ssize(audit.launched), "launch", "launches"),
                    indirect == 0 ? "" : fmt::format(", {} of them checked only through later results", indirect)));
    if (audit.rounding) say(describe(*audit.rounding, "is the first kernel outside the tolerance"));
  }

  bool report_results(const Results& reference) const {
    bool all_agree = true;
    for (const auto& [name, actual] : results_) {
      const HostTensor& expected = reference.at(name);
      const auto difference =
          difference_between(actual, expected, chosen_tolerance(options_, tolerance_in_norm(expected, options_)));
      say(fmt::format("{}: {} {}", name, to_string(actual.type()), difference ? "differs: " + *difference : "agrees"));
      all_agree = all_agree && !difference;
    }
    return all_agree;
  }

  const Options& options_;
  std::optional<Explanation> explanation_;
  std::optional<KernelAudit> audit_;
  Job job_;
  Results results_;
};

struct Outcome {
  std::string backend;
  Results results;
};

void compare_backends(const Outcome& first, const Outcome& second) {
  const std::string both = fmt::format("{} and {}", first.backend, second.backend);
  bool are_equal = true;
  for (const auto& [name, one] : first.results) {
    const HostTensor& other = second.results.at(name);
    const auto difference = find_difference(one, other, [](int64_t) { return 0.0; });
    if (!difference) continue;
    are_equal = false;
    print_line(fmt::format("{}: {}: {} of {} elements are not the same; the furthest apart, at {}, are {} and {}", both,
                           name, difference->count, one.type().size(),
                           to_string(index_of(difference->worst, one.type().shape)),
                           to_string(one.at(difference->worst)), to_string(other.at(difference->worst))));
  }
  if (are_equal) print_line(both + ": every result is the same");
}

}  // namespace

ExitStatus verify_command(const Options& options) {
  std::optional<Reference> reference;
  std::vector<Outcome> outcomes;
  bool is_sound = true;
  for (const Options& each : for_each_backend(options)) {
    Trial trial(each);
    if (cluster::rank() == 0) {
      if (!reference) reference = interpret(trial.job().graph(), options);
      is_sound = trial.report(*reference) && is_sound;
      outcomes.push_back({std::string(trial.job().backend().name()), trial.results()});
    }
    trial.job().end_stage("interpret");
    trial.job().finish();
  }
  for (size_t second = 1; second < outcomes.size(); ++second) {
    for (size_t first = 0; first < second; ++first) compare_backends(outcomes[first], outcomes[second]);
  }
  if (!reference) return ExitStatus::Success;
  for (const std::string& sentence : reference->non_finite) print_line(sentence);
  if (options.check_finite && is_sound && reference->non_finite.empty())
    print_line("no node produces a NaN or an infinity");
  return is_sound && reference->non_finite.empty() ? ExitStatus::Success : ExitStatus::Mismatch;
}

}  // namespace tjit::app
