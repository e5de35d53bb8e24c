#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/pipeline/execute.hpp"
#include "core/reference/slack.hpp"

namespace tjit {

/// One way to run a program.
struct Variant {
  std::string name;
  std::unique_ptr<Backend> (*make_backend)();
  ExecuteOptions options;
  std::string compiler;       ///< For $CC, unless it is empty.
  bool mirrors_sync = false;  ///< Must give the very bits that the sync backend does.
  bool has_one_core = false;  ///< All its kernels are then compiled together, in one module.
};

/// All that this machine can run, or those whose names hold $TJIT_VARIANT. They share one kernel cache.
const std::vector<Variant>& variants();

/// A program, with the reference interpreter's results to hold each backend to.
class Trial {
 public:
  /// Values that have an `init` are computed here, once, so that only the routines are on trial.
  explicit Trial(Program program);

  const Program& program() const { return program_; }
  /// A line for each result that is wrong, or for the error, crash or hang. Each run has a process of its own.
  std::string faults(const Variant& variant) const;
  /// The share of the results whose slack is small beside their values, so that a fault would show.
  double checked_share() const;

 private:
  void expect_results();
  std::string faults_of_routines(const Variant& variant, size_t first, size_t count) const;

  Program program_;
  std::map<std::string, Expectation> expected_;
};

/// Its outputs, then its updates.
std::vector<NodeId> roots_of(const Routine& routine);

/// Empty if `actual` is as expected.
std::string fault_in(const HostTensor& actual, const Expectation& expected);

}  // namespace tjit
