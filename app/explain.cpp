#include <algorithm>

#include "app/explain_files.hpp"
#include "app/job.hpp"
#include "app/output.hpp"
#include "app/timing.hpp"
#include "core/pipeline/agenda.hpp"
#include "core/plan/arrange.hpp"
#include "core/plan/describe.hpp"
#include "core/runtime/cluster.hpp"
#include "core/support/staging.hpp"
#include "core/support/text.hpp"

namespace tjit::app {
namespace {

/// A heading and a list, which goes on under itself when a line is full.
std::string wrapped(std::string_view heading, const std::vector<std::string>& items) {
  constexpr size_t kWidth = 110;
  std::string text;
  std::string line = fmt::format("    {:<7}", heading);
  for (const std::string& item : items) {
    if (&item != items.data()) line += ',';
    if (&item != items.data() && line.size() + item.size() > kWidth)
      text += '\n' + std::exchange(line, fmt::format("{:11}", ""));
    line += ' ' + item;
  }
  return items.empty() ? "" : text + '\n' + line;
}

std::string as_text(const Explanation& explanation, const std::string& title) {
  std::string text = title;
  for (size_t number = 0; number < explanation.procedures.size(); ++number) {
    const Explanation::Procedure& procedure = explanation.procedures[number];
    if (number == 0 && procedure.launches.empty()) continue;
    text += fmt::format("\n\n{}: {}, {} of temporaries", procedure.title,
                        counted(std::ssize(procedure.launches), "launch", "launches"),
                        size_in_words(explanation.planned(number).pool_bytes));
    for (const Explanation::Launch& launch : procedure.launches) {
      text += fmt::format("\n  launch {}: {}, {}", launch.facts.launch, launch.facts.kernel, launch.facts.workload());
      text += wrapped("nodes", launch.facts.labels()) + wrapped("reads", explanation.names_read(launch, procedure));
      for (const int stored : launch.stores) {
        const Explanation::Value& value = procedure.values[stored];
        text += wrapped("stores", {fmt::format("{}, {}: {}", value.name, to_string(value.type), value.reason)});
      }
    }
  }
  return text;
}

Tree as_tree(const Explanation& explanation) {
  Tree launches = Tree::list();
  for (const Explanation::Procedure& procedure : explanation.procedures) {
    for (const Explanation::Launch& launch : procedure.launches) {
      Tree stores = Tree::list();
      for (const int stored : launch.stores) {
        const Explanation::Value& value = procedure.values[stored];
        stores.push(Tree::record({{"name", value.name}, {"type", to_string(value.type)}, {"reason", value.reason}}));
      }
      Tree record = launch.facts.describe();
      record.add("reads", Tree::list_of(explanation.names_read(launch, procedure))).add("stores", std::move(stores));
      launches.push(std::move(record));
    }
  }
  return Tree::record({{"architecture", explanation.plan.target}, {"launches", std::move(launches)}});
}

/// The files of `--emit`, numbered in the order of the stages.
class StageFiles {
 public:
  explicit StageFiles(const std::string& folder) : staging_(folder) {}

  void add(std::string_view name, std::string_view content) {
    write_file(staging_.path_of(names_.emplace_back(fmt::format("{}-{}", names_.size() + 1, name))), content);
  }
  void publish() { staging_.publish(names_); }

 private:
  Staging staging_;
  std::vector<std::string> names_;
};

/// Times the kernels, on seeded values where the graph has none. A page is still of use without a device.
std::optional<Measurements> measure(Options options, std::string_view backend) {
  options.backends = {std::string(backend)};
  options.profile = options.load.random = true;
  options.debug.clear();
  try {
    Job job(options);
    Execution& execution = job.link(job.graph().program, job.most_steps());
    time_launches({execution.linked(), job.graph().runs}, *job.timeline());
    job.unlink();
    if (const std::optional<DeviceLimits> limits = limits_for(options, backend))
      return Measurements{job.profile(), *limits};
  } catch (const Error& error) {
    if (error.status() != ExitStatus::Unavailable) throw;
    note(fmt::format("the page has no times and no roofline: {}", error.what()));
  }
  return std::nullopt;
}

}  // namespace

ExitStatus explain_command(const Options& options) {
  Options lenient = options;
  lenient.load.sources_optional = true;
  Job job(lenient, Job::Purpose::Compile);
  const Program& program = job.graph().program;

  std::optional<StageFiles> files;
  if (!options.emit.empty() && cluster::rank() == 0)
    files.emplace(options.emit).add("graph.txt", to_string(make_agenda(program).computation));
  Explanation explanation(program, job.target(), job.toolchain().dialect(), job.generate_options(job.most_steps()),
                          [&](std::string_view stage, const auto& text) {
                            if (files && stage != "lower") files->add(fmt::format("{}.txt", stage), text());
                          });
  plan::assign_streams(explanation.plan, std::max(options.streams, 1));
  plan::place_temporaries(explanation.plan);
  if (files) {
    for (const plan::Module& module : explanation.plan.modules)
      files->add(fmt::format("kernels{}", job.toolchain().source_extension()), marked_source(explanation, module));
    files->add("plan.sexp", to_sexp("plan", plan::describe(explanation.plan)) + '\n');
    files->publish();
  }

  const std::string title =
      fmt::format("{} on {} ({}): {}", printable(options.graph), job.backend().name(), job.target().name,
                  counted(std::ssize(explanation.plan.kernels), "kernel", "kernels"));
  if (!options.dot.empty()) write_line_to(options.dot, as_dot(explanation, program.graph));
  if (!options.html.empty())
    write_line_to(options.html, as_html(explanation, title, measure(options, job.backend().name())));
  if (options.dot != "-" && options.html != "-")
    print_line(options.format == "text" ? as_text(explanation, title)
                                        : render("explain", as_tree(explanation), options.format));
  if (!options.debug.empty()) job.plan_for(program, job.most_steps());
  job.finish();
  return ExitStatus::Success;
}

}  // namespace tjit::app
