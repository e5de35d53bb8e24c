#include "tests/backends/trial.hpp"

#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backends/cpu/backend.hpp"
#include "backends/cuda/backend.hpp"
#include "core/reference/reference.hpp"
#include "core/support/environment.hpp"
#include "tests/scratch.hpp"
#include "tests/small_gpu.hpp"

namespace tjit {
namespace {

constexpr unsigned kPatienceSeconds = 600;

/// Runs `action` in a child process, and gives its report. `has_finished` is false if the report is of how it ended.
struct Outcome {
  bool has_finished;
  std::string report;
};

Outcome in_child(const std::function<std::string()>& action) {
  const Scratch scratch;
  const pid_t child = fork();
  ensure(child >= 0, "the test cannot fork");
  if (child == 0) {
    // Catch2's handlers would report a crash as if this were the test's own process.
    for (const int crash : {SIGSEGV, SIGABRT, SIGILL, SIGFPE}) signal(crash, SIG_DFL);
    alarm(kPatienceSeconds);
    try {
      scratch.write("report", action());
      _exit(0);
    } catch (const std::exception& error) {
      scratch.write("report", fmt::format("{}\n", error.what()));
      _exit(1);
    }
  }
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status)) return {false, fmt::format("killed: {}\n", strsignal(WTERMSIG(status)))};
  return {WEXITSTATUS(status) == 0, read_file(scratch / "report")};
}

void stay_on_this_core() {
  cpu_set_t cores{};
  CPU_SET(sched_getcpu(), &cores);
  sched_setaffinity(0, sizeof cores, &cores);
}

std::vector<Variant> find_variants() {
  static const Scratch cache_folder;
  const ExecuteOptions plain{.cache = Cache(cache_folder / "cache")};
  ExecuteOptions busy = plain;
  busy.generate.repeats = true;
  busy.link.threads = 3;
  busy.link.streams = 2;
  ExecuteOptions unguarded = busy;
  unguarded.link.guarded = false;
  ExecuteOptions unoptimised = plain;
  unoptimised.generate.optimise = false;

  std::vector<Variant> all{
      {"sync", make_sync_backend, plain, "", false, true},
      {"omp --threads=3 --streams=2", make_omp_backend, busy, "", true},
      {"omp, unguarded", make_omp_backend, unguarded},
      {"sync --opt=0", make_sync_backend, unoptimised},
  };
  const std::vector<std::string> architectures = make_sync_backend()->open(0)->properties().architectures;
  for (size_t lesser = 1; lesser < architectures.size(); ++lesser) {
    all.push_back({"omp --arch=" + architectures[lesser], make_omp_backend, plain});
    all.back().options.architecture = architectures[lesser];
  }
  if (std::system("command -v clang >/dev/null") == 0) all.push_back({"CC=clang", make_omp_backend, plain, "clang"});
  // A process that has started NVIDIA's driver must not fork.
  const auto plainest = in_child([] { return make_cuda_backend()->open(0)->properties().architectures.back(); });
  if (plainest.has_finished) {
    all.push_back({"cuda --streams=2", make_cuda_backend, busy});
    all.back().options.architecture = plainest.report;
    all.push_back({"cuda --opt=0", make_cuda_backend, unoptimised});
    all.push_back(
        {"cuda, for one processor", SmallGpu::make, {.architecture = "small", .cache = Cache(cache_folder / "small")}});
  }

  const std::string wanted = environment_variable("TJIT_VARIANT");
  std::erase_if(all, [&](const Variant& variant) { return variant.name.find(wanted) == std::string::npos; });
  return all;
}

/// Attention in a half type may round its weights to that type.
ProductFreedom freedom_of(const Graph& graph, const std::vector<NodeId>& roots) {
  const std::vector<bool> is_used = reachable(graph, roots);
  ProductFreedom freedom;
  bool has_weights = false;
  for (NodeId id = 0; id < graph.size(); ++id) {
    has_weights |= is_used[id] && graph[id].is(ScalarOp::Exp);
    if (is_used[id] && is_half(graph.dtype(id)) && freedom.working_type != DType::BF16)
      freedom.working_type = graph.dtype(id);
  }
  return has_weights ? freedom : ProductFreedom{};
}

bool is_within(Scalar actual, Scalar expected, double slack) {
  if (actual == expected || slack == kUnknown) return true;
  if (!is_float(actual.dtype)) return false;
  if (std::isnan(expected.as_double())) return std::isnan(actual.as_double());
  return slack > 0 && std::abs(actual.as_double() - expected.as_double()) <= slack;
}

}  // namespace

const std::vector<Variant>& variants() {
  static const std::vector<Variant> all = find_variants();
  return all;
}

std::vector<NodeId> roots_of(const Routine& routine) {
  std::vector<NodeId> roots;
  for (const Routine::Output& output : routine.outputs) roots.push_back(output.node);
  for (const Routine::Update& update : routine.updates) roots.push_back(update.node);
  return roots;
}

std::string fault_in(const HostTensor& actual, const Expectation& expected) {
  if (actual.type() != expected.value.type()) {
    return fmt::format("is {}, not {}", to_string(actual.type()), to_string(expected.value.type()));
  }
  std::vector<int64_t> wrong;
  for (int64_t i = 0; i < std::ssize(expected.slack); ++i) {
    if (!is_within(actual.at(i), expected.value.at(i), expected.slack[i])) wrong.push_back(i);
  }
  if (wrong.empty()) return "";
  return fmt::format("{} has {} wrong elements; number {} is {}, not {} give or take {:.2g}", to_string(actual.type()),
                     wrong.size(), wrong[0], to_string(actual.at(wrong[0])), to_string(expected.value.at(wrong[0])),
                     expected.slack[wrong[0]]);
}

Trial::Trial(Program program) : program_(std::move(program)) {
  Interpreter interpreter(program_);
  for (int id = 0; id < std::ssize(program_.variables); ++id) {
    Variable& variable = program_.variables[id];
    if (variable.load || !variable.init) continue;
    variable.load = [value = interpreter.value_of(id)] { return value; };
    variable.init.reset();
  }
  expect_results();
}

void Trial::expect_results() {
  std::vector<Expectation> present;
  for (const Variable& variable : program_.variables) {
    present.push_back(Expectation::exactly(variable.load ? variable.load() : HostTensor({DType::I64, {}})));
  }
  for (const Routine& routine : program_.routines) {
    const std::vector<NodeId> roots = roots_of(routine);
    for (int64_t step = 0; step < routine.steps; ++step) {
      const std::vector<Expectation> values = expect_nodes(
          program_.graph, roots, [&](int id) { return present[id]; }, freedom_of(program_.graph, roots));
      auto value = values.begin();
      for (const Routine::Output& output : routine.outputs) expected_[output.name] = *value++;
      for (const Routine::Update& update : routine.updates) {
        expected_[program_.variables[update.variable].name] = present[update.variable] = *value++;
      }
    }
  }
}

std::string Trial::faults(const Variant& variant) const {
  return faults_of_routines(variant, 0, program_.routines.size());
}

std::string Trial::faults_of_routines(const Variant& variant, size_t first, size_t count) const {
  const Outcome outcome = in_child([&] {
    Program part = program_;
    part.routines.assign(program_.routines.begin() + first, program_.routines.begin() + first + count);
    if (!variant.compiler.empty()) setenv("CC", variant.compiler.c_str(), 1);
    if (variant.has_one_core) stay_on_this_core();
    const Results results = execute(part, *variant.make_backend(), variant.options);
    const ExecuteOptions plain{.cache = variant.options.cache};
    const Results twins = variant.mirrors_sync ? execute(part, *make_sync_backend(), plain) : Results{};

    std::string report;
    const auto hold = [&](const std::string& name, const Expectation& expected, std::string_view to) {
      const std::string fault = fault_in(results.at(name), expected);
      if (!fault.empty()) report += fmt::format("{}, against {}: {}\n", name, to, fault);
    };
    for (const Routine& routine : part.routines) {
      for (const Routine::Output& output : routine.outputs)
        hold(output.name, expected_.at(output.name), "the reference");
      for (const Routine::Update& update : routine.updates) {
        const std::string& name = part.variables[update.variable].name;
        hold(name, expected_.at(name), "the reference");
      }
    }
    for (const auto& [name, twin] : twins) hold(name, Expectation::exactly(twin), "sync");
    return report;
  });

  if (outcome.has_finished) return outcome.report;
  if (count == 1) return fmt::format("{}: {}", program_.routines[first].name, outcome.report);
  // A routine that reads a state cannot run without those before it.
  const auto updates = [](const Routine& routine) { return !routine.updates.empty(); };
  if (std::ranges::any_of(program_.routines, updates)) return outcome.report;
  // Routines are compiled together to save time, so find those that are to blame.
  const std::string blamed =
      faults_of_routines(variant, first, count / 2) + faults_of_routines(variant, first + count / 2, count - count / 2);
  return blamed.empty() ? outcome.report : blamed;
}

double Trial::checked_share() const {
  double shares = 0;
  for (const auto& [name, expected] : expected_) {
    double greatest = 0;
    for (int64_t i = 0; i < std::ssize(expected.slack); ++i) {
      if (const double size = std::abs(expected.value.at(i).as_double()); std::isfinite(size)) {
        greatest = std::max(greatest, size);
      }
    }
    const DType dtype = expected.value.type().dtype;
    const double limit = greatest * (is_half(dtype) ? 0.05 : 0.001) + kEitherSign;
    const auto checked = std::ranges::count_if(expected.slack, [&](double slack) { return slack <= limit; });
    shares += expected.slack.empty() ? 1 : static_cast<double>(checked) / static_cast<double>(expected.slack.size());
  }
  return shares / static_cast<double>(expected_.size());
}

}  // namespace tjit
