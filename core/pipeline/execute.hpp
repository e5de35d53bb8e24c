#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/frontend/load.hpp"
#include "core/pipeline/backend.hpp"
#include "core/pipeline/generate.hpp"
#include "core/runtime/cache.hpp"
#include "core/runtime/linked_plan.hpp"
#include "core/tensor/result_writer.hpp"

namespace tjit {

/// A device for each of this process's replicas, from `first` on, as far as the backend has them.
std::deque<Device> open_devices(Backend& backend, int first, int replicas, std::optional<int64_t> memory_limit);
/// The device's own target, or the one that `architecture` names, which the device must be able to run.
Target choose_target(const Backend& backend, const Device& device, const std::string& architecture);

/// A linked program, whose routines run by the step and whose results have names.
/// On a CPU the tensors that it gives are its own buffers, which the next step overwrites.
class Execution {
 public:
  /// Is told how many steps have been queued, and says whether to go on.
  using AfterStep = std::function<bool(int64_t steps)>;

  Execution(const Program& program, plan::Plan plan, std::deque<Device>& devices, const LinkOptions& options);

  LinkedPlan& linked() { return linked_; }

  /// Takes the steps, or fewer if the routine's `until` or `after_step` says so, and then settles.
  void run(const RoutineRun& run, const AfterStep& after_step = {});
  /// Waits for every replica on every rank, and fails if one met an index out of range. All ranks call it together.
  /// Gives false if the latest step was not taken: a GPU is given steps before it is known that `until` allows them.
  bool settle();

  /// Of its latest step.
  std::vector<HostTensor> outputs(int routine);
  std::vector<NamedTensor> states(int replica = 0);
  /// Replaces one replica's states with those of the same names.
  void assign_states(int replica, const std::vector<NamedTensor>& states);
  /// Each output that has been computed, from the last step that did so, and every state.
  std::vector<NamedTensor> results();

 private:
  std::vector<NamedTensor> read(const std::map<std::string, int>& buffers, int replica);

  const Program& program_;
  LinkedPlan linked_;
  std::map<std::string, int> state_buffers_;
  std::map<std::string, int> result_buffers_;
};

struct ExecuteOptions {
  std::string architecture;  ///< The device's own if empty.
  GenerateOptions generate;
  LinkOptions link{.guarded = true};
  std::vector<RoutineRun> runs;  ///< If empty, every routine in order, with its own number of steps.
  Cache cache;
};

using Results = std::map<std::string, HostTensor>;

/// Builds, links and runs a program in one call, and gives its outputs and states.
Results execute(const Program& program, Backend& backend, const ExecuteOptions& options = {});

}  // namespace tjit
