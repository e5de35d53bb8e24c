#pragma once

#include <cstdint>
#include <string>

/// What the operating system gives this process.
namespace tjit {

/// The cores that the calling thread may run on, or fewer under a control group's quota.
int usable_cores();

int64_t total_memory();
/// What it can take without swapping, and within its control group's limit. The system may promise more, and then kill
/// the process.
int64_t free_memory();

/// The limits of a control group and of those above it, version 1 or 2.
class ControlGroup {
 public:
  /// `membership` is the text of /proc/self/cgroup.
  ControlGroup(std::string mount, std::string membership)
      : mount_(std::move(mount)), membership_(std::move(membership)) {}
  static ControlGroup of_this_process();

  /// Rounded up. INT64_MAX if there is no limit, here and below.
  int64_t cores() const;
  /// The limit less what is in use, where cached files do not count.
  int64_t spare_bytes() const;

 private:
  template <class Limit>
  int64_t least(const std::string& controller, Limit limit_in) const;

  std::string mount_;
  std::string membership_;
};

}  // namespace tjit
