#include "app/job.hpp"

#include <algorithm>

#include "app/backends.hpp"
#include "app/compiled_folder.hpp"
#include "app/compiled_program.hpp"
#include "app/output.hpp"
#include "app/pipes.hpp"
#include "core/onnx/onnx.hpp"
#include "core/plan/describe.hpp"
#include "core/runtime/cluster.hpp"

namespace tjit::app {
namespace {

/// Packing the weights costs about what one step spends on them, so a few steps repay it.
constexpr int64_t kStepsToRepayPacking = 4;
/// Aligned huge pages speed a step up by only a few percent.
constexpr int64_t kStepsToRepayCopying = 100;

Tree describe_cache(const char* plan, size_t modules, size_t compiled) {
  return Tree::record({{"plan", plan}, {"hits", modules - compiled}, {"misses", compiled}});
}

void append_fields(Tree& to, const Tree& record) {
  for (const auto& [key, value] : std::get<Tree::Record>(record.content())) to.add(key, value);
}

void require_device_for(const CompiledFolder& folder, Backend& backend) {
  try {
    backend.device_count();
  } catch (const Error& error) {
    if (backend.name() != folder.backend) throw;
    unavailable("{} holds code for {} ({}), which cannot run here: {}\n--backend omp compiles it again, for the CPU",
                folder.path, folder.backend, folder.target, error.what());
  }
}

}  // namespace

LoadedGraph load(const Options& options) {
  LoadOptions load_options = options.load;
  load_options.replicas *= cluster::size();
  if (is_onnx_model(options.graph)) return load_graph(onnx::read_model(options.graph), load_options);
  return load_graph(options.graph, load_options);
}

Job::Job(Options options, Purpose purpose) : options_(std::move(options)), purpose_(purpose), graph_(load(options_)) {
  const std::optional<CompiledFolder>& folder = options_.compiled_folder;
  if (folder && purpose == Purpose::Run) graph_ = as_compiled(*folder, options_.graph, std::move(graph_));
  times_.end("load");
  backend_ = choose_backend(options_);
  if (folder && purpose == Purpose::Run) require_device_for(*folder, *backend_);
  if (purpose == Purpose::Compile && !options_.architecture.empty()) {
    target_ = backend_->target(options_.architecture);
  } else {
    devices_ = open_devices(*backend_, options_.device, options_.load.replicas, options_.memory_limit);
    target_ = choose_target(*backend_, devices_.front(), options_.architecture);
  }
  toolchain_ = backend_->toolchain(target_);
  if (options_.profile || !options_.trace.empty()) {
    timeline_.emplace(options_.trace.empty() ? Timeline::Detail::SomeSteps : Timeline::Detail::Everything);
    for (Device& device : devices_) device.report_to(*timeline_);
  }
  times_.end("open");
}

int64_t Job::most_steps() const {
  int64_t steps = 0;
  for (const RoutineRun& run : graph_.runs) steps = std::max(steps, run.steps);
  return steps;
}

GenerateOptions Job::generate_options(int64_t steps) const {
  return {.optimise = options_.optimisation != 0,
          .allow_tf32 = options_.precision == "tf32",
          .repeats = steps >= kStepsToRepayPacking};
}

std::optional<std::string> Job::misfit_of(const plan::Plan& plan) {
  const bool any_will_do = options_.architecture.empty() && purpose_ == Purpose::Run;
  if (any_will_do ? !devices_.front().runs(plan.target) : plan.target != target_.name)
    return fmt::format("holds code for {}, and this run is on {}", plan.target, target_.name);
  try {
    // The code may need more of a GPU than this one has, or a newer driver or C library.
    if (purpose_ == Purpose::Run) devices_.front().load(plan);
  } catch (const Error& error) {
    return fmt::format("holds code that does not load here ({})", error.what());
  }
  return std::nullopt;
}

std::optional<plan::Plan> Job::plan_from_folder(const Program& program, const GenerateOptions& generate) {
  if (!options_.compiled_folder) return std::nullopt;
  auto found = read_compiled_plan(*options_.compiled_folder, program, generate);
  auto* const plan = std::get_if<plan::Plan>(&found);
  const std::optional<std::string> misfit = plan != nullptr ? misfit_of(*plan) : std::get<std::string>(found);
  if (!misfit) return std::move(*plan);
  if (options_.debug != "-")
    note(fmt::format("{} {}, so its graph is compiled again", options_.compiled_folder->path, *misfit));
  return std::nullopt;
}

plan::Plan Job::plan_for(const Program& program, int64_t steps) {
  const Stopwatch stopwatch;
  const GenerateOptions generate = generate_options(steps);
  std::optional<plan::Plan> plan = plan_from_folder(program, generate);
  Tree cache;
  if (plan) {
    cache = describe_cache("compiled folder", plan->modules.size(), 0);
    times_.end("read folder");
  } else {
    Build built = build(program, target_, *toolchain_, generate, Cache::from_environment(), times_);
    cache = describe_cache(built.plan_was_cached ? "hit" : "miss", built.plan.modules.size(), built.modules_compiled);
    plan = std::move(built.plan);
  }
  compile_milliseconds_ += stopwatch.milliseconds();
  if (!options_.debug.empty()) {
    programs_.push_back(Tree::record(
        {{"graph", plan::describe(program.graph)}, {"cache", std::move(cache)}, {"registers", describe_usage(*plan)}}));
    if (purpose_ == Purpose::Compile) append_fields(programs_.back(), plan::describe(*plan));
  }
  return std::move(*plan);
}

Tree Job::describe_usage(const plan::Plan& plan) const {
  Tree kernels = Tree::list();
  for (const plan::Module& module : plan.modules) {
    for (const KernelUsage& usage : toolchain_->usage(module.binary)) {
      kernels.push(Tree::record(
          {{"kernel", usage.kernel}, {"registers", usage.registers}, {"spilled_bytes", usage.spilled_bytes}}));
    }
  }
  return kernels;
}

Execution& Job::link(const Program& program, int64_t steps) {
  unlink();
  return link(program, plan_for(program, steps), steps, {});
}

Execution& Job::link(const Program& program, plan::Plan plan, int64_t steps, Watcher watcher) {
  const Stopwatch stopwatch;
  const LinkOptions link_options{
      .replicas = options_.load.replicas,
      .streams = options_.streams > 0 ? options_.streams : devices_.front().properties().suggested_streams,
      .threads = options_.threads,
      .long_run = steps >= kStepsToRepayCopying,
      .chunked = graph_.chunking != nullptr,
      .managed = options_.memory == "managed",
      .watcher = std::move(watcher),
      .source = graph_.text,
  };
  execution_.emplace(program, std::move(plan), devices_, link_options);
  link_milliseconds_ += stopwatch.milliseconds();
  times_.end("link");
  return *execution_;
}

void Job::unlink() {
  if (execution_ && timeline_) {
    execution_->linked().synchronize();
    profile_.add(execution_->linked().plan(), *timeline_);
  }
  if (execution_ && !options_.debug.empty()) {
    execution_->linked().synchronize();
    append_fields(programs_.back(), plan::describe(execution_->linked().plan()));
    append_fields(programs_.back(), execution_->linked().describe());
  }
  execution_.reset();
}

void Job::finish() {
  unlink();
  if (options_.debug.empty() || cluster::rank() != 0) return;
  Tree devices = Tree::list();
  for (const Device& device : devices_) devices.push(device.describe_use());
  Tree document = Tree::record({{"version", TJIT_VERSION},
                                {"file", options_.graph},
                                {"backend", backend_->name()},
                                {"ranks", cluster::size()},
                                {"devices", std::move(devices)}});
  append_fields(document, programs_.front());
  if (programs_.size() > 1) document.add("last_chunk", programs_.back());
  const LiveResources live = live_resources();
  document.add("times", times_.describe()).add("live_streams", live.streams).add("live_bytes", live.bytes);

  const std::string text = render("tjit", document, options_.debug.ends_with(".json") ? "json" : options_.format);
  options_.debug == "-" ? note(text) : write_line_to(options_.debug, text);
}

}  // namespace tjit::app
