#include "core/pipeline/build.hpp"

#include <algorithm>
#include <future>

#include "core/plan/serialise.hpp"
#include "core/support/error.hpp"
#include "core/support/hash.hpp"
#include "core/support/machine.hpp"

namespace tjit {
namespace {

/// Each module repeats the prelude and starts a compiler, so more than this gain little.
constexpr int kMostModules = 16;

/// One kernel and one count serve every routine that has an `until`.
void add_gates(plan::Plan& plan, std::string_view source) {
  const int kernel = static_cast<int>(plan.kernels.size());
  const int skipped = static_cast<int>(plan.buffers.size());
  bool is_used = false;
  for (plan::Procedure& routine : plan.routines) {
    if (!routine.until || source.empty()) continue;
    routine.gate = {plan::KernelCall{kernel}, {{*routine.until}, {.buffer = skipped, .written = true}}};
    is_used = true;
  }
  if (!is_used) return;
  plan.buffers.push_back({"skipped steps", {DType::I64, {}}, plan::Buffer::Role::Output});
  plan.kernels.push_back({"gate", static_cast<int>(plan.modules.size())});
  plan.modules.push_back({std::string(source)});
}

/// Gives the number of modules that were not in the cache.
int compile_modules(std::vector<plan::Module>& modules, const Toolchain& toolchain, std::string_view identity,
                    const Cache& cache) {
  std::vector<std::future<void>> jobs;
  for (plan::Module& module : modules) {
    const std::string key = content_hash({"binary", identity, module.source});
    const std::string entry = cache.find(key).value_or("");
    if (const std::optional<std::string_view> binary = plan::unseal(entry, key)) {
      module.binary = *binary;
      continue;
    }
    jobs.push_back(std::async([&, key] {
      module.binary = toolchain.compile(module.source);
      cache.store(key, plan::seal(module.binary, key));
    }));
  }
  for (std::future<void>& job : jobs) job.get();
  return static_cast<int>(jobs.size());
}

}  // namespace

std::string meaning_of(const Program& program, const GenerateOptions& options) {
  return fmt::format("{} optimise={} tf32={}", plan::fingerprint(program), options.optimise, options.allow_tf32);
}

Build build(const Program& program, const Target& target, const Toolchain& toolchain, GenerateOptions options,
            const Cache& cache, StageTimes& times) {
  const std::string identity = toolchain.identity();
  // Given this binary, a target's other properties follow from its name.
  const std::string key = content_hash({"plan", meaning_of(program, options), identity, file_identity("/proc/self/exe"),
                                        fmt::format("{} {} {} repeats={}", target.name, target.cache_bytes,
                                                    target.has_matmul_library, options.repeats)});
  std::optional<plan::Plan> cached = plan::deserialise(cache.find(key).value_or(""), key);
  times.end("look up");
  if (cached) {
    cached->origins = program.graph.origins();
    return {.plan = std::move(*cached), .plan_was_cached = true};
  }

  options.modules = std::min(usable_cores(), kMostModules);
  Build built{generate(program, target, toolchain.dialect(), options,
                       [&](std::string_view stage, const auto& /*text*/) { times.end(stage); })};
  add_gates(built.plan, toolchain.gate_source());
  built.modules_compiled = compile_modules(built.plan.modules, toolchain, identity, cache);
  cache.store(key, plan::serialise(built.plan, key));
  times.end("compile");
  return built;
}

}  // namespace tjit
