#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "core/runtime/merge_buffer.hpp"
#include "core/runtime/replica.hpp"

namespace tjit {

/// Is shown an idle replica before a procedure's first launch and after each, with the number that are `done`.
/// The set-up is procedure 0, and the routines follow.
using Watcher = std::function<void(Replica& replica, int procedure, int done)>;

struct LinkOptions {
  int replicas = 1;  ///< In this process. They take turns among the devices.
  int streams = 1;   ///< For each replica.
  int threads = 0;   ///< Shared by the streams of a CPU. With 0, the cores that the process may use.
  /// So many steps will run that copying mapped files into the device's own pages pays.
  bool long_run = false;
  bool chunked = false;  ///< Inputs and outputs will move between steps, while the host reads and writes files.
  bool managed = false;
  /// For tests: fresh memory holds NaN, and each buffer lies between guard bytes that `wait` checks.
  bool guarded = false;
  Watcher watcher;
  std::string_view source;  ///< The graph's text, for an error to quote. It outlives the linked plan.
};

/// A plan with its code loaded, its buffers allocated and its set-up done: routines that are ready to run.
class LinkedPlan {
 public:
  /// Gives the first value of one of the program's variables.
  using Loader = std::function<HostTensor(int variable)>;

  /// Checks that the memory is there before it takes any. The devices outlive it.
  LinkedPlan(plan::Plan plan, std::deque<Device>& devices, const LinkOptions& options, const Loader& load);
  LinkedPlan(const LinkedPlan&) = delete;
  LinkedPlan& operator=(const LinkedPlan&) = delete;

  const plan::Plan& plan() const { return plan_; }
  /// Those of this process. Results are read from the first.
  std::deque<Replica>& replicas() { return replicas_; }
  /// Whether its kernels and the host read the same memory.
  bool is_on_host() const { return roots_.front().context.device().properties().is_host; }
  /// A further stream, which is listed and awaited with the others.
  Stream& add_stream(Device& device, std::string name, const driver::QueueOptions& options);

  /// Queues one step on every replica. It allocates nothing on a device.
  void step(int routine);
  /// Whether a watcher or a timeline wants to see each step.
  bool is_watched() const { return options_.watcher || (timeline_ != nullptr && timeline_->is_on()); }
  /// Whether the device can itself tell that the routine's `until` has ended it.
  bool has_gate(int routine) const;
  /// Queues a step that the device skips if `until` was true in the step before. Call `take_back_skipped_steps` before
  /// the states are used in any other way.
  void step_unless_ended(int routine);
  /// Waits, and undoes the host's part of any steps that were skipped. Says whether there were some.
  bool take_back_skipped_steps();
  /// Waits for all that is queued.
  void synchronize();
  /// Waits, and fails if any step so far met an index out of range.
  void wait();

  /// The contexts with their pools, the streams and the merge buffer.
  Tree describe();

 private:
  /// What one device's replicas share.
  struct Root {
    std::unique_ptr<driver::Code> code;
    DeviceContext context;
  };

  void create_roots(std::deque<Device>& devices, const Loader& load);
  void create_replicas(Device& first);
  Memory add_pool(DeviceContext& context, Stream& stream, const PoolLayout& layout) const;
  void load_shared(const Loader& load);
  void load_state(const Loader& load);
  void run_setup();
  /// One step of the set-up, which is procedure 0, or of a routine, on the first `replicas` replicas.
  void queue(int number, int replicas);
  const Timetable& timetable_by_launch(const plan::Procedure& procedure);
  void show_watcher(int procedure, int done, int replicas);
  /// The first replica on a device, which comes early because replicas take turns.
  Replica& first_on(size_t root) { return replicas_[root]; }

  plan::Plan plan_;
  LinkOptions options_;
  Layout layout_;
  Timeline* timeline_;
  std::deque<Timetable> timetables_;  ///< The set-up's, then the routines'.
  std::map<const plan::Procedure*, Timetable> timetables_by_launch_;
  std::map<int, Timetable> gated_timetables_;
  const plan::Procedure* maybe_skipped_ = nullptr;
  std::vector<const plan::Procedure::Check*> checks_;
  std::deque<Root> roots_;
  std::optional<MergeBuffer> merge_buffer_;
  std::deque<Replica> replicas_;
  std::deque<Stream> further_streams_;
};

}  // namespace tjit
