#include <deque>
#include <utility>

#include "app/backends.hpp"
#include "app/bench_report.hpp"
#include "app/job.hpp"
#include "app/output.hpp"
#include "app/trace.hpp"
#include "core/runtime/cluster.hpp"
#include "core/support/joined.hpp"
#include "core/support/text.hpp"

namespace tjit::app {
namespace {

constexpr size_t kMostSweepPoints = 100'000;

/// Every combination of the sweeps' values, with the last sweep's changing fastest.
std::vector<std::vector<Setting>> sweep_points(const std::vector<std::string>& sweeps) {
  std::vector<std::vector<Setting>> points(1);
  for (const std::string& sweep : sweeps) {
    const size_t equals = sweep.find('=');
    const std::vector<std::string> values = parts_of(sweep.substr(equals + 1), ',');
    if (equals == std::string::npos || values.empty()) fail("--sweep takes NAME=A,B,C, not '{}'", sweep);
    if (points.size() * values.size() > kMostSweepPoints) fail("a sweep may have {} points at most", kMostSweepPoints);
    for (const std::vector<Setting>& point : std::exchange(points, {})) {
      for (const std::string& value : values)
        points.push_back(joined(point, {{std::string(trim(sweep.substr(0, equals))), std::string(trim(value))}}));
    }
  }
  return points;
}

/// Links the job and takes its first step, which is the one whose results `out` gets, unless it is empty.
Contestant prepare(Job& job, const std::string& out) {
  Execution& execution = job.link(job.graph().program, kMostTimedRuns);
  for (const RoutineRun& turn : job.graph().runs) execution.run({turn.routine, 1});
  if (!out.empty() && cluster::rank() == 0) write_tensors(out, execution.results());
  if (job.timeline() != nullptr) job.timeline()->set_detail(Timeline::Detail::Nothing);
  return {execution.linked(), job.graph().runs};
}

void report(const Options& options, const Measurement& measurement, const Profile& profile, bool is_first) {
  const std::optional<DeviceLimits> limits = options.profile ? limits_for(options, measurement.backend) : std::nullopt;
  if (options.format == "json" || options.format == "sexp") {
    constexpr size_t kOneLine = 1 << 30;
    Tree record = describe(measurement);
    if (options.profile) record.add("profile", profile.describe(limits));
    print_line(render("bench", record, options.format, kOneLine));
  } else {
    print_line(spell(measurement, options.format, is_first));
    if (options.profile) (options.format == "text" ? print_line : note)(profile.table(limits));
  }
  flush_output();
  // The debug document must stand alone to be parsed.
  if (measurement.timing.noise && options.debug != "-")
    warn(fmt::format("the machine is noisy: for {}, {}", measurement.title(), *measurement.timing.noise));
}

/// Times every backend at one point of the sweeps.
void bench(Options options, const std::vector<Setting>& settings, bool is_first, bool is_last, Trace& trace) {
  for (const auto& [name, value] : settings) options.load.settings.push_back(name + "=" + value);
  const std::vector<Options> variants = for_each_backend(options);
  std::deque<Job> jobs;
  std::vector<Contestant> contestants;
  for (const Options& each : variants)
    contestants.push_back(prepare(jobs.emplace_back(each), is_last && &each == &variants.back() ? options.out : ""));

  const std::vector<Timing> timings = time_interleaved(contestants, options.runs);
  for (size_t index = 0; index < jobs.size(); ++index) {
    Job& job = jobs[index];
    const Measurement measurement{.backend = std::string(job.backend().name()),
                                  .architecture = job.target().name,
                                  .settings = settings,
                                  .baseline = std::string(jobs.size() > 1 ? jobs.front().backend().name() : ""),
                                  .is_baseline = index == 0,
                                  .timing = timings[index],
                                  .transfers = time_transfers(contestants[index]),
                                  .compile_milliseconds = job.compile_milliseconds(),
                                  .link_milliseconds = job.link_milliseconds(),
                                  .kernels = contestants[index].launches()};
    if (job.timeline() != nullptr)
      time_launches(contestants[index], *job.timeline(), timings[index].milliseconds.count);
    job.end_stage("run");
    job.unlink();
    report(options, measurement, job.profile(), is_first && measurement.is_baseline);
    trace.add(measurement.title(), job.profile());
  }
  for (Job& job : jobs) job.finish();
}

}  // namespace

ExitStatus bench_command(const Options& options) {
  const std::vector<std::vector<Setting>> points = sweep_points(options.sweeps);
  Trace trace(options.trace);
  for (const std::vector<Setting>& point : points)
    bench(options, point, &point == &points.front(), &point == &points.back(), trace);
  trace.write();
  return ExitStatus::Success;
}

}  // namespace tjit::app
