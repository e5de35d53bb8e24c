#pragma once

#include <string>
#include <vector>

#include "app/timing.hpp"
#include "core/support/tree.hpp"

namespace tjit::app {

/// One value of one `--sweep`.
struct Setting {
  std::string name;
  std::string value;
};

/// All that `tjit bench` found for one backend at one point of its sweeps.
struct Measurement {
  std::string backend;
  std::string architecture;
  std::vector<Setting> settings;
  std::string baseline;  ///< The backend that its ratio is to. Empty if no other was timed.
  bool is_baseline = true;
  Timing timing;
  Transfers transfers;
  double compile_milliseconds = 0;
  double link_milliseconds = 0;
  size_t kernels = 0;

  /// "omp (avx2) batch=8"
  std::string title() const;
};

/// As a record, for JSON and s-expressions.
Tree describe(const Measurement& measurement);
/// As text, or as a row of a table in "csv" or "markdown", whose heading goes before the first.
std::string spell(const Measurement& measurement, const std::string& format, bool is_first);

}  // namespace tjit::app
