#include <algorithm>

#include "app/backends.hpp"
#include "app/job.hpp"
#include "app/output.hpp"
#include "app/profile.hpp"
#include "core/runtime/cluster.hpp"
#include "core/support/text.hpp"

namespace tjit::app {
namespace {

constexpr double kWarmUpMilliseconds = 50;
constexpr double kTimedMilliseconds = 500;
/// A wait costs a GPU more than a small step does, so there a run is this long a batch of steps with one wait.
constexpr double kBatchMilliseconds = 4;
constexpr int64_t kFewestRuns = 3;
constexpr int64_t kMostRuns = 1'000'000;

/// One value of `--sweep`.
struct Setting {
  std::string name;
  std::string value;
};

std::vector<std::optional<Setting>> parse_sweep(const std::string& sweep) {
  if (sweep.empty()) return {std::nullopt};
  const size_t equals = sweep.find('=');
  std::vector<std::optional<Setting>> settings;
  for (std::string& value : parts_of(sweep.substr(equals + 1), ','))
    settings.emplace_back(Setting{sweep.substr(0, equals), std::move(value)});
  if (equals == std::string::npos || settings.empty()) fail("--sweep takes NAME=A,B,C, not '{}'", sweep);
  return settings;
}

Tree as_number(const std::string& text) {
  const bool is_integer = text.find_first_not_of("+-0123456789") == std::string::npos;
  return is_integer ? Tree(std::strtoll(text.c_str(), nullptr, 10)) : Tree(std::strtod(text.c_str(), nullptr));
}

/// The sorted times of one step of every chosen routine, one from each run. Faults are not looked for, since so many
/// steps may carry `step` past the end of a window, where it is only clamped.
std::vector<double> time_runs(LinkedPlan& linked, const std::vector<RoutineRun>& turns, int64_t runs) {
  int64_t batch = 1;
  const auto run_once = [&] {
    const Stopwatch stopwatch;
    for (int64_t step = 0; step < batch; ++step) {
      for (const RoutineRun& turn : turns) linked.step(turn.routine);
    }
    linked.synchronize();
    return stopwatch.milliseconds() / static_cast<double>(batch);
  };
  const auto any_rank = [](bool wants_more) { return cluster::largest(wants_more ? 1 : 0) != 0; };

  const bool is_host = linked.replicas().front().root().device().properties().is_host;
  Stopwatch stopwatch;
  for (bool is_short = !is_host; is_short || any_rank(stopwatch.milliseconds() < kWarmUpMilliseconds);) {
    const double step = run_once();
    is_short = !is_host && any_rank(step * static_cast<double>(batch) < kBatchMilliseconds);
    if (is_short) batch *= 2;
  }
  stopwatch.restart();
  std::vector<double> times;
  const int64_t fewest = runs > 0 ? runs : kFewestRuns;
  const int64_t most = runs > 0 ? runs : kMostRuns;
  while (std::ssize(times) < most &&
         any_rank(std::ssize(times) < fewest || stopwatch.milliseconds() < kTimedMilliseconds)) {
    times.push_back(run_once());
  }
  std::ranges::sort(times);
  return times;
}

void bench(const Options& options, const std::optional<Setting>& setting) {
  Job job(options);
  const std::vector<RoutineRun>& turns = job.graph().runs;
  Execution& execution = job.link(job.graph().program, kMostRuns);
  size_t launches = 0;
  for (const RoutineRun& turn : turns) {
    execution.run({turn.routine, 1});
    launches += execution.linked().plan().routines[turn.routine].launches.size();
  }
  if (!options.out.empty() && cluster::rank() == 0) write_tensors(options.out, execution.results());
  const std::vector<double> times = time_runs(execution.linked(), turns, options.runs);
  const Profile profile = options.profile ? Profile(execution.linked(), turns, std::ssize(times)) : Profile();
  job.end_stage("run");

  const double median = median_of(times);
  if (options.format == "text") {
    print_line(fmt::format("{} ({}){}: median {:.4g} ms, min {:.4g} ms, {} runs, {} kernels, compiled in {:.0f} ms",
                           job.backend().name(), job.target().name,
                           setting ? fmt::format(" {}={}", setting->name, setting->value) : "", median, times.front(),
                           times.size(), launches, job.compile_milliseconds()));
    if (options.profile) print_line(profile.table());
  } else {
    Tree report = Tree::record({{"backend", job.backend().name()},
                                {"architecture", job.target().name},
                                {"median_ms", median},
                                {"min_ms", times.front()},
                                {"max_ms", times.back()},
                                {"runs", times.size()},
                                {"compile_ms", job.compile_milliseconds()},
                                {"link_ms", job.link_milliseconds()},
                                {"kernels", launches}});
    if (setting) report.add("sweep", Tree::record({{"name", setting->name}, {"value", as_number(setting->value)}}));
    if (options.profile) report.add("profile", profile.describe());
    constexpr size_t kOneLine = 1 << 30;
    print_line(render("bench", report, options.format, kOneLine));
  }
  flush_output();
  job.finish();
}

}  // namespace

ExitStatus bench_command(const Options& options) {
  for (const std::optional<Setting>& setting : parse_sweep(options.sweep)) {
    for (Options& each : for_each_backend(options)) {
      if (setting) each.load.settings.push_back(setting->name + "=" + setting->value);
      bench(each, setting);
    }
  }
  return ExitStatus::Success;
}

}  // namespace tjit::app
