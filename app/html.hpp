#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "app/explain_files.hpp"

/// The parts of the page that `tjit explain --html` writes.
namespace tjit::app::html {

/// Text that stays text, in an element or in a quoted attribute.
std::string escaped(std::string_view text);
/// The id of a launch's box.
std::string anchor_of(size_t procedure, int launch);

/// Where each of a procedure's temporaries lies, and from which launch to which.
std::string memory_chart(const Explanation& explanation, size_t procedure);

struct PlottedLaunch {
  size_t procedure = 0;
  TimedWork work;
};
/// Each launch's rate against its operations for each byte, under the device's two limits.
std::string roofline_chart(const std::vector<PlottedLaunch>& launches, const DeviceLimits& limits);

}  // namespace tjit::app::html
