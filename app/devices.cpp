#include <fmt/format.h>

#include <utility>

#include "app/backends.hpp"
#include "app/output.hpp"
#include "core/runtime/device.hpp"

namespace tjit::app {
namespace {

std::string spaced(const auto& items) { return items.empty() ? "none" : fmt::to_string(fmt::join(items, " ")); }

std::string device_in_words(const Device& device) {
  const driver::DeviceProperties& about = device.properties();
  const Target& limits = about.target;
  std::string text = fmt::format("  device {}: {} ({})", device.index(), about.name, limits.name);
  const auto row = [&](std::string_view label, std::string_view value) {
    text += fmt::format("\n    {:<14}{}", label, value);
  };
  row("processors", std::to_string(about.processors));
  row("memory", fmt::format("{} free of {}", size_in_words(device.free_bytes()), size_in_words(about.total_bytes)));
  row("vectors", fmt::format("{} bytes", limits.vector_bytes));
  row("matrix units", about.matrix_units.empty() ? "none" : about.matrix_units);
  row("groups", limits.is_simt()
                    ? fmt::format("up to {}, of {} threads and {} of shared memory", limits.max_items,
                                  limits.max_group_threads, size_in_words(limits.cache_bytes))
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

}  // namespace

ExitStatus devices_command(const Options& options) {
  std::vector<std::string> lines;
  Tree backends = Tree::list();
  bool has_default = false;
  for (const std::unique_ptr<Backend>& backend : all_backends()) {
    std::vector<Device> devices;
    std::string reason;
    try {
      for (int index = 0; index < backend->device_count(); ++index) devices.emplace_back(*backend, index);
    } catch (const Error& error) {
      reason = error.what();
    }
    const bool is_default = !devices.empty() && !std::exchange(has_default, true);
    lines.push_back(fmt::format("{}{}{}", backend->name(), is_default ? " (default)" : "",
                                reason.empty() ? "" : ": unavailable: " + reason));
    Tree described = Tree::list();
    for (const Device& device : devices) {
      lines.push_back(device_in_words(device));
      described.push(device.describe());
    }
    Tree entry = Tree::record({{"name", backend->name()}, {"available", !devices.empty()}, {"default", is_default}});
    if (!reason.empty()) entry.add("reason", reason);
    backends.push(entry.add("devices", std::move(described)));
  }
  print_line(options.format == "text" ? fmt::to_string(fmt::join(lines, "\n"))
                                      : render("devices", Tree::record({{"backends", backends}}), options.format));
  return ExitStatus::Success;
}

}  // namespace tjit::app
