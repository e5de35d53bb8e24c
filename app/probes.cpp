#include "app/probes.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "app/backends.hpp"
#include "core/frontend/toml_reader.hpp"
#include "core/pipeline/build.hpp"
#include "core/pipeline/execute.hpp"
#include "core/plan/serialise.hpp"
#include "core/support/hash.hpp"

namespace tjit::app {
namespace {

constexpr int64_t kProofLength = 100;
constexpr int kF32Bytes = sizeof(float);

/// One kind of work at rising sizes, so that a slow device stops early and a fast one outgrows its caches.
struct Ladder {
  std::string_view graph;  ///< In terms of a param `n`.
  std::array<int64_t, 3> sizes;
  int64_t (*bytes)(int64_t n);  ///< The memory that it takes, at most.
  double (*amount)(double n);   ///< The bytes or operations in a step.
};

constexpr Ladder kUpdate{"[state]\nx = { init = 'zeros([n])', next = 'x + 1' }",
                         {1 << 20, 1 << 26, 1 << 29},
                         [](int64_t n) { return n * kF32Bytes; },
                         [](double n) { return 2 * n * kF32Bytes; }};

constexpr Ladder product(std::string_view graph) {
  return {graph,
          {128, 1024, 4096},
          [](int64_t n) { return 3 * n * n * kF32Bytes; },
          [](double n) { return 2 * n * n * n; }};
}
constexpr Ladder kF32Product = product("[inputs]\nx = { init = 'ones([n, n])' }\n[outputs]\ny = 'x @ x'");
constexpr Ladder kBf16Product = product("[inputs]\nx = { init = 'ones([n, n], bf16)' }\n[outputs]\ny = 'x @ x'");

/// A step this long hides the cost of launching it.
constexpr double kLongStepMilliseconds = 2;
constexpr int kFewestSteps = 5;

class Prober {
 public:
  Prober(Backend& backend, int device, int threads) : backend_(backend), threads_(threads) {
    devices_.emplace_back(backend, device);
  }

  const driver::DeviceProperties& properties() const { return devices_.front().properties(); }

  /// Gives `use` the graph, ready to run.
  auto with_graph(std::string_view graph, int64_t n, const Cache& cache, auto use) {
    const Program program =
        load_graph(parse_toml({"probe", fmt::format("[params]\nn = {}\n{}", n, graph)}), LoadOptions()).program;
    const Target& target = properties().target;
    StageTimes times;
    Build built = build(program, target, *backend_.toolchain(target), {}, cache, times);
    Execution execution(program, std::move(built.plan), devices_, {.threads = threads_});
    return use(execution);
  }

  /// In billions a second, at the largest size that it climbs to.
  double rate_of(const Ladder& ladder) {
    double rate = 0;
    for (const int64_t n : ladder.sizes) {
      if (rate > 0 && !devices_.front().has_free(2 * ladder.bytes(n))) break;
      const double milliseconds = with_graph(ladder.graph, n, Cache::from_environment(), fastest_step);
      rate = ladder.amount(static_cast<double>(n)) / milliseconds / 1e6;
      if (milliseconds > kLongStepMilliseconds) break;
    }
    return rate;
  }

 private:
  static double fastest_step(Execution& execution) {
    constexpr double kMilliseconds = 30;
    const Stopwatch total;
    double fastest = HUGE_VAL;
    for (int steps = 0; steps < kFewestSteps || total.milliseconds() < kMilliseconds; ++steps) {
      const Stopwatch stopwatch;
      execution.linked().step(0);
      execution.linked().synchronize();
      fastest = std::min(fastest, stopwatch.milliseconds());
    }
    return fastest;
  }

  Backend& backend_;
  int threads_;
  std::deque<Device> devices_;
};

DeviceLimits measure(Prober& prober) {
  DeviceLimits limits{.gigabytes_per_second = prober.rate_of(kUpdate), .f32_gigaflops = prober.rate_of(kF32Product)};
  const bool is_faster_in_bf16 = !prober.properties().matrix_units.empty() || prober.properties().target.has_bf16_dot;
  limits.bf16_gigaflops = is_faster_in_bf16 ? prober.rate_of(kBf16Product) : limits.f32_gigaflops;
  return limits;
}

}  // namespace

void prove_device(Backend& backend, int device) {
  constexpr std::string_view kGraph = "[inputs]\nx = { init = 'arange(n, dtype=f32)' }\n[outputs]\ny = 'x * x + 1'";
  Prober(backend, device, 0).with_graph(kGraph, kProofLength, Cache(), [](Execution& execution) {
    execution.linked().step(0);
    const HostTensor y = execution.outputs(0).front();
    for (int64_t i = 0; i < kProofLength; ++i) {
      if (y.at(i).as_double() == static_cast<double>(i * i + 1)) continue;
      unavailable("a test kernel gave {} for {} * {} + 1", to_string(y.at(i)), i, i);
    }
  });
}

DeviceLimits device_limits(const std::string& backend, int device, int threads, Figures figures) {
  const std::unique_ptr<Backend> chosen = backend_named(backend);
  Prober prober(*chosen, device, threads);
  const driver::DeviceProperties& about = prober.properties();
  const int workers = about.is_host && about.has_async_streams && threads > 0 ? threads : about.processors;
  const std::string key =
      content_hash({"limits", file_identity("/proc/self/exe"), about.name, about.target.name,
                    fmt::format("{} {} {} {}", device, workers, about.total_bytes, about.target.cache_bytes)});

  const Cache cache = Cache::from_environment();
  const std::string entry = figures == Figures::Cached ? cache.find(key).value_or("") : "";
  DeviceLimits limits;
  if (const std::optional<std::string_view> bytes = plan::unseal(entry, key); bytes && bytes->size() == sizeof limits) {
    std::memcpy(static_cast<void*>(&limits), bytes->data(), sizeof limits);
  } else {
    limits = measure(prober);
    cache.store(key, plan::seal({reinterpret_cast<const char*>(&limits), sizeof limits}, key));
  }
  return limits;
}

}  // namespace tjit::app
