#include <fmt/format.h>

#include <algorithm>

#include "app/backends.hpp"
#include "app/output.hpp"
#include "app/probes.hpp"
#include "core/runtime/device.hpp"
#include "core/support/joined.hpp"
#include "core/support/text.hpp"

namespace tjit::app {
namespace {

std::string spaced(const auto& items) { return items.empty() ? "none" : fmt::to_string(fmt::join(items, " ")); }

/// A device, and what came of trying it.
struct Trial {
  Device device;
  std::optional<std::string> failure;
  std::optional<DeviceLimits> limits;
};

Trial try_device(Backend& backend, int index, const Options& options) {
  Trial trial{Device(backend, index)};
  try {
    prove_device(backend, index);
    if (options.measure)
      trial.limits = device_limits(std::string(backend.name()), index, options.threads, Figures::Fresh);
  } catch (const Error& error) {
    trial.failure = trim(error.what());
  }
  return trial;
}

Tree describe(const Trial& trial) {
  Tree record = trial.device.describe().add("works", !trial.failure);
  if (trial.failure) record.add("reason", *trial.failure);
  if (!trial.limits) return record;
  return record.add("bandwidth_gb_per_s", trial.limits->gigabytes_per_second)
      .add("peak_f32_gflops", trial.limits->f32_gigaflops)
      .add("peak_bf16_gflops", trial.limits->bf16_gigaflops);
}

std::string in_words(const Trial& trial) {
  const Device& device = trial.device;
  const driver::DeviceProperties& about = device.properties();
  const Target& limits = about.target;
  std::string text = fmt::format("  device {}: {} ({})", device.index(), about.name, limits.name);
  const auto row = [&](std::string_view label, std::string_view value) {
    text += fmt::format("\n    {:<14}{}", label, value);
  };
  row("test kernel", trial.failure ? painted("failed: ", Colour::Red) + *trial.failure : painted("ok", Colour::Green));
  if (trial.limits) {
    row("bandwidth", fmt::format("{:.4g} GB/s", trial.limits->gigabytes_per_second));
    row("peak rate", fmt::format("{:.1f} GFLOP/s in f32, {:.1f} in bf16", trial.limits->f32_gigaflops,
                                 trial.limits->bf16_gigaflops));
  }
  row("processors", std::to_string(about.processors));
  row("memory", fmt::format("{} free of {}", size_in_words(device.free_bytes()), size_in_words(about.total_bytes)));
  row("vectors", fmt::format("{} bytes", limits.vector_bytes));
  row("matrix units", about.matrix_units.empty() ? "none" : about.matrix_units);
  row("groups", limits.is_simt()
                    ? fmt::format("up to {}, of {} threads and {} of shared memory", limits.max_items,
                                  limits.max_group_threads, size_in_words(limits.max_scratch_bytes))
                    : fmt::format("any number, of 1 thread and {} of cache", size_in_words(limits.cache_bytes)));
  row("runs", spaced(about.architectures));
  std::vector<std::string_view> dtypes;
  for (const DTypeInfo& dtype : kDTypes) dtypes.push_back(dtype.name);
  row("dtypes", spaced(dtypes));
  row("streams",
      fmt::format("{}, {} suggested", about.has_async_streams ? "asynchronous" : "inline", about.suggested_streams));
  row("peers", spaced(about.peers));
  return text;
}

struct Survey {
  std::vector<Trial> trials;
  std::string reason;  ///< Why no device works, if none does.
};

Survey survey(Backend& backend, const Options& options) {
  Survey found;
  try {
    for (int index = 0; index < backend.device_count(); ++index)
      found.trials.push_back(try_device(backend, index, options));
  } catch (const Error& error) {
    found.reason = error.what();
  }
  const auto has_failed = [](const Trial& trial) { return trial.failure.has_value(); };
  if (found.reason.empty() && std::ranges::all_of(found.trials, has_failed))
    found.reason = *found.trials.front().failure;
  return found;
}

}  // namespace

ExitStatus devices_command(const Options& options) {
  std::vector<std::string> wanted;
  for (const Options& each : for_each_backend(options)) wanted = joined(wanted, each.backends);
  const std::string default_name(default_backend("")->name());

  Tree backends = Tree::list();
  for (const std::unique_ptr<Backend>& backend : all_backends()) {
    const std::string name(backend->name());
    if (!wanted.empty() && std::ranges::count(wanted, name) == 0) continue;
    const auto [trials, reason] = survey(*backend, options);
    if (options.format == "text") {
      print_line(fmt::format("{}{}{}", painted(name, Colour::Bold), name == default_name ? " (default)" : "",
                             reason.empty() ? "" : ": unavailable: " + reason));
      for (const Trial& trial : trials) print_line(in_words(trial));
    }
    Tree entry = Tree::record({{"name", name}, {"available", reason.empty()}, {"default", name == default_name}});
    if (!reason.empty()) entry.add("reason", reason);
    Tree devices = Tree::list();
    for (const Trial& trial : trials) devices.push(describe(trial));
    backends.push(entry.add("devices", std::move(devices)));
  }
  if (options.format != "text") print_line(render("devices", Tree::record({{"backends", backends}}), options.format));
  return ExitStatus::Success;
}

}  // namespace tjit::app
