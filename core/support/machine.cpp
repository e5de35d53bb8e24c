#include "core/support/machine.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "core/support/file.hpp"
#include "core/support/math.hpp"
#include "core/support/text.hpp"

namespace tjit {
namespace {

constexpr int64_t kUnlimited = INT64_MAX;

std::string read_or_empty(const std::string& path) { return try_read_file(path).value_or(""); }

std::optional<int64_t> leading_number(std::string_view text) {
  text = trim(text);
  int64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) return std::nullopt;
  return number;
}

/// The number after `label`, on the first line that starts with it.
std::optional<int64_t> labelled_number(const std::string& path, std::string_view label) {
  for (const std::string& line : parts_of(read_or_empty(path), '\n')) {
    if (line.starts_with(label)) return leading_number(line.substr(label.size()));
  }
  return std::nullopt;
}

/// From lines such as "4:cpu,cpuacct:/a/b". Version 2 has one line, which names no controller.
std::optional<std::string> group_path(const std::string& membership, const std::string& controller) {
  for (const std::string& line : parts_of(membership, '\n')) {
    const size_t first = line.find(':') + 1;
    const size_t end = line.find(':', first);
    const std::vector<std::string> controllers = parts_of(line.substr(first, end - first), ',');
    if (controller.empty() ? controllers.empty() : std::ranges::count(controllers, controller) > 0)
      return line.substr(end + 1);
  }
  return std::nullopt;
}

}  // namespace

ControlGroup ControlGroup::of_this_process() { return {"/sys/fs/cgroup", read_or_empty("/proc/self/cgroup")}; }

template <class Limit>
int64_t ControlGroup::least(const std::string& controller, Limit limit_in) const {
  const std::optional<std::string> version_1 = group_path(membership_, controller);
  const std::string base = version_1 ? join_path(mount_, controller) : mount_;
  std::string path = version_1.value_or(group_path(membership_, "").value_or(""));
  int64_t result = limit_in(base + "/", version_1.has_value());
  for (; path.size() > 1 && path.starts_with('/'); path.erase(path.rfind('/'))) {
    result = std::min(result, limit_in(base + path + "/", version_1.has_value()));
  }
  return result;
}

int64_t ControlGroup::cores() const {
  return least("cpu", [](const std::string& folder, bool is_version_1) {
    const std::string text = read_or_empty(folder + (is_version_1 ? "cpu.cfs_quota_us" : "cpu.max"));
    const int64_t quota = leading_number(text).value_or(0);
    if (quota <= 0) return kUnlimited;
    const std::string period =
        is_version_1 ? read_or_empty(folder + "cpu.cfs_period_us") : text.substr(text.find(' ') + 1);
    return ceil_div(quota, std::max<int64_t>(1, leading_number(period).value_or(1)));
  });
}

int64_t ControlGroup::spare_bytes() const {
  return least("memory", [](const std::string& folder, bool is_version_1) {
    const auto number_in = [&](const char* file) { return leading_number(read_or_empty(folder + file)); };
    const int64_t limit = number_in(is_version_1 ? "memory.limit_in_bytes" : "memory.max").value_or(kUnlimited);
    if (limit > kUnlimited / 2) return kUnlimited;
    const auto figure = [&](const char* label) { return labelled_number(folder + "memory.stat", label).value_or(0); };
    const int64_t used =
        is_version_1 ? figure("total_rss ") + figure("total_shmem ") : figure("anon ") + figure("shmem ");
    return std::max<int64_t>(0, limit - used);
  });
}

int usable_cores() {
  cpu_set_t allowed;
  // The set is too small only on a machine with still more cores.
  const int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
  return static_cast<int>(std::min<int64_t>(cores, ControlGroup::of_this_process().cores()));
}

int64_t total_memory() { return int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE); }

int64_t free_memory() {
  const std::optional<int64_t> kibibytes = labelled_number("/proc/meminfo", "MemAvailable:");
  return std::min(kibibytes ? *kibibytes << 10 : total_memory(), ControlGroup::of_this_process().spare_bytes());
}

}  // namespace tjit
