#include "app/profile.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "app/output.hpp"
#include "app/timing.hpp"
#include "core/runtime/cluster.hpp"
#include "core/support/text.hpp"

namespace tjit::app {
namespace {

double billions_a_second(double amount, double milliseconds) {
  return milliseconds > 0 ? amount / milliseconds / 1e6 : 0;
}

double total_milliseconds(const std::vector<TimedWork>& launches) {
  double total = 0;
  for (const TimedWork& launch : launches) total += launch.milliseconds;
  return std::max(total, std::numeric_limits<double>::min());
}

/// Launches of the same code on the same amount of work become one, as do the layers of a model.
std::vector<TimedWork> by_kernel(const std::vector<TimedWork>& launches) {
  std::vector<TimedWork> kernels;
  std::map<std::tuple<std::string, std::string, double, double>, size_t> rows;
  std::set<std::pair<size_t, std::string>> listed;
  for (const auto& [facts, milliseconds, count] : launches) {
    const auto [row, is_new] =
        rows.try_emplace({facts.procedure, facts.kernel, facts.bytes, facts.arithmetic}, kernels.size());
    if (is_new) kernels.emplace_back(TimedWork{facts, 0, 0}).facts.nodes.clear();
    TimedWork& kernel = kernels[row->second];
    kernel.milliseconds += milliseconds;
    kernel.launches += count;
    for (const LaunchFacts::Node& node : facts.nodes) {
      if (listed.emplace(row->second, node.label).second) kernel.facts.nodes.push_back(node);
    }
  }
  std::ranges::stable_sort(kernels, std::greater(), &TimedWork::milliseconds);
  return kernels;
}

std::string reason_for(const TimedWork& work, const DeviceLimits& limits) {
  const auto [share, by] = work.bound(limits);
  if (by == "launch") return "It is so short that the cost of a launch weighs on it.";
  if (by == "neither") {
    return fmt::format(
        "It reaches {:.0f}% of the nearer limit, so something else holds it back, such as costly functions, scattered "
        "reads or a busy machine.",
        100 * share);
  }
  const std::string intensity = fmt::format("It does {:.3g} operations for each byte", work.facts.intensity());
  if (by == "cache") return intensity + ", and its data is in a cache: it runs faster than memory could feed it.";
  return fmt::format("{}, so {} bounds it, and it runs at {:.0f}% of the {}.", intensity, by, 100 * share,
                     by == "memory" ? "bandwidth" : "peak");
}

std::string verdict_on(const TimedWork& slowest, const DeviceLimits& limits) {
  const bool is_serial = slowest.facts.items == 1 && slowest.bound(limits).by != "launch";
  return fmt::format(
      "The measured limits are {:.1f} GB/s, and {:.0f} GFLOP/s in f32.\nThe slowest is {}, with {}.\n{}{}",
      limits.gigabytes_per_second, limits.f32_gigaflops, slowest.facts.kernel, slowest.facts.brief_nodes(),
      reason_for(slowest, limits), is_serial ? "\nIt is one tile, so only one processor works on it." : "");
}

}  // namespace

std::optional<DeviceLimits> limits_for(const Options& options, std::string_view backend) {
  if (cluster::rank() != 0) return std::nullopt;
  try {
    return device_limits(std::string(backend), options.device, options.threads);
  } catch (const Error& error) {
    if (error.status() != ExitStatus::Unavailable) throw;
    note(fmt::format("the device's limits are left out, as they cannot be measured: {}", error.what()));
    return std::nullopt;
  }
}

double TimedWork::gigabytes_per_second() const { return billions_a_second(facts.bytes * launches, milliseconds); }
double TimedWork::gigaflops() const { return billions_a_second(facts.arithmetic * launches, milliseconds); }

TimedWork::Bound TimedWork::bound(const DeviceLimits& limits) const {
  constexpr double kShortMilliseconds = 0.01;
  constexpr double kLowShare = 0.25;
  const double peak =
      is_half(facts.precision) ? limits.bf16_gigaflops : limits.f32_gigaflops / (facts.precision == DType::F64 ? 2 : 1);
  const double of_peak = gigaflops() / peak;
  const double of_bandwidth = gigabytes_per_second() / limits.gigabytes_per_second;
  const double share = std::max(of_peak, of_bandwidth);
  if (share < kLowShare) return {share, milliseconds / launches < kShortMilliseconds ? "launch" : "neither"};
  return {share, of_peak > of_bandwidth ? "arithmetic" : of_bandwidth > 1 ? "cache" : "memory"};
}

void Profile::add(const plan::Plan& plan, Timeline& timeline) {
  std::map<std::pair<const plan::Procedure*, int>, int> known;
  for (const auto& [work, stream, start, milliseconds] : timeline.take()) {
    int activity = static_cast<int>(activities_.size());
    if (work.procedure == nullptr) {
      LaunchFacts& facts = activities_.emplace_back(Activity{Activity::Kind::Transfer}).facts;
      facts.kernel = work.transfer;
      facts.bytes = static_cast<double>(work.bytes);
    } else if (const auto [entry, is_new] = known.try_emplace({work.procedure, work.launch}, activity); is_new) {
      const bool is_step = plans_ == 0 && work.procedure != &plan.setup;
      activities_.push_back(
          {is_step ? Activity::Kind::Step : Activity::Kind::OtherLaunch, {plan, *work.procedure, work.launch}});
    } else {
      activity = entry->second;
    }
    spans_.push_back({activity, stream, start, milliseconds});
  }
  streams_ = timeline.streams();
  ++plans_;
}

std::vector<TimedWork> Profile::launches() const {
  std::vector<std::vector<double>> samples(activities_.size());
  for (const Span& span : spans_) samples[span.activity].push_back(span.milliseconds);
  std::vector<TimedWork> timed;
  for (size_t index = 0; index < activities_.size(); ++index) {
    if (activities_[index].kind != Activity::Kind::Step) continue;
    timed.push_back({activities_[index].facts, Distribution::of(std::move(samples[index])).median});
  }
  std::ranges::sort(timed, {}, [](const TimedWork& each) { return std::tie(each.facts.procedure, each.facts.launch); });
  return timed;
}

std::string Profile::table(const std::optional<DeviceLimits>& limits) const {
  const std::vector<TimedWork> kernels = by_kernel(launches());
  if (kernels.empty()) return "no kernel ran";
  const double total = total_milliseconds(kernels);
  const bool has_several_routines = std::ranges::any_of(
      kernels, [&](const TimedWork& kernel) { return kernel.facts.procedure != kernels[0].facts.procedure; });
  std::string text = fmt::format("{:>10} {:>6} {:>5} {:>7} {:>8} {:>8}  {:<10}  {:<9} nodes", "ms", "share", "calls",
                                 "GB/s", "GFLOP/s", "of limit", "bound by", "kernel");
  for (const TimedWork& kernel : kernels) {
    const TimedWork::Bound bound = limits ? kernel.bound(*limits) : TimedWork::Bound{0, "-"};
    text += fmt::format("\n{:10.4f} {:5.1f}% {:5} {:7.1f} {:8.1f} {:>8}  {:<10}  {:<9} {}{}", kernel.milliseconds,
                        100 * kernel.milliseconds / total, kernel.launches, kernel.gigabytes_per_second(),
                        kernel.gigaflops(), limits ? fmt::format("{:.0f}%", 100 * bound.share) : "-", bound.by,
                        kernel.facts.kernel, has_several_routines ? '[' + printable(kernel.facts.procedure) + "] " : "",
                        kernel.facts.brief_nodes());
  }
  return limits ? text + '\n' + verdict_on(kernels[0], *limits) : text;
}

Tree Profile::describe(const std::optional<DeviceLimits>& limits) const {
  const std::vector<TimedWork> timed = launches();
  const double total = total_milliseconds(timed);
  Tree list = Tree::list();
  for (const TimedWork& launch : timed) {
    Tree record = launch.facts.describe();
    record.add("ms", launch.milliseconds).add("share", launch.milliseconds / total);
    record.add("gb_per_s", launch.gigabytes_per_second()).add("gflop_per_s", launch.gigaflops());
    if (limits) record.add("share_of_limit", launch.bound(*limits).share).add("bound_by", launch.bound(*limits).by);
    list.push(std::move(record));
  }
  return list;
}

}  // namespace tjit::app
