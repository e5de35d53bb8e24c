#include "core/pipeline/execute.hpp"

#include <algorithm>

#include "core/pipeline/build.hpp"
#include "core/plan/consistency.hpp"
#include "core/runtime/cluster.hpp"
#include "core/support/error.hpp"
#include "core/support/mapped_files.hpp"
#include "core/support/text.hpp"

namespace tjit {
namespace {

/// Waits for the device every few hundredths of a second, which keeps its queue short and ends a failed run early.
class Pacer {
 public:
  /// Says whether it waited.
  bool after_step(LinkedPlan& linked) {
    if (++queued_ < stride_) return false;
    linked.wait();
    queued_ = 0;
    stride_ = stopwatch_.restart() < kMilliseconds ? 2 * stride_ : std::max<int64_t>(1, stride_ / 2);
    return true;
  }

 private:
  static constexpr double kMilliseconds = 25;
  Stopwatch stopwatch_;
  int64_t stride_ = 1;
  int64_t queued_ = 0;
};

HostTensor first_value(const Variable& variable) {
  if (!variable.load) fail("'{}' has no value; give it one with --input", variable.name);
  return variable.load();
}

}  // namespace

std::deque<Device> open_devices(Backend& backend, int first, int replicas, std::optional<int64_t> memory_limit) {
  const int count = backend.device_count();
  if (first >= count) unavailable("the {} backend has no device {}; it has {}", backend.name(), first, count);
  std::deque<Device> devices;
  for (int replica = 0; replica < std::min(replicas, count); ++replica) {
    devices.emplace_back(backend, (first + cluster::local_rank() * replicas + replica) % count, memory_limit);
  }
  return devices;
}

Target choose_target(const Backend& backend, const Device& device, const std::string& architecture) {
  const driver::DeviceProperties& properties = device.properties();
  if (architecture.empty()) return properties.target;
  Target target = backend.target(architecture);
  if (device.runs(target.name)) return target;
  unavailable("this {} cannot run code for {}, only for {}", properties.name, target.name,
              listing(properties.architectures));
}

Execution::Execution(const Program& program, plan::Plan plan, std::deque<Device>& devices, const LinkOptions& options)
    : program_(program), linked_(std::move(plan), devices, options, [&](int variable) {
        return first_value(program.variables[variable]);
      }) {
  const std::vector<plan::Buffer>& buffers = linked_.plan().buffers;
  for (int id = 0; id < std::ssize(buffers); ++id) {
    if (buffers[id].role == plan::Buffer::Role::State)
      state_buffers_[program.variables[buffers[id].variable].name] = id;
  }
  result_buffers_ = state_buffers_;

  // A plan that was compiled ahead of time may compute a first value that has since been given.
  for (int id = 0; id < std::ssize(buffers); ++id) {
    if (!buffers[id].initialised || !program.variables[buffers[id].variable].load) continue;
    const HostTensor value = program.variables[buffers[id].variable].load();
    for (Replica& replica : linked_.replicas()) {
      replica.write(id, value);
      replica.synchronize();
    }
  }
}

void Execution::run(const RoutineRun& run, const AfterStep& after_step) {
  const plan::Procedure& procedure = linked_.plan().routines[run.routine];
  for (size_t output = 0; output < procedure.outputs.size() && run.steps > 0; ++output) {
    result_buffers_[program_.routines[run.routine].outputs[output].name] = procedure.outputs[output];
  }
  // Replica 0 decides for all, or one that went on would wait for ever at an all_reduce.
  const auto has_ended = [&] {
    if (!procedure.until) return false;
    const bool is_true = linked_.replicas().front().read({&*procedure.until, 1}).front().at(0).bits != 0;
    return cluster::largest(is_true && cluster::rank() == 0) != 0;
  };
  const bool is_gated = linked_.has_gate(run.routine);
  Pacer pacer;
  for (int64_t step = 1; step <= run.steps; ++step) {
    if (is_gated && step > 1) {
      linked_.step_unless_ended(run.routine);
    } else {
      linked_.step(run.routine);
    }
    const bool has_waited = pacer.after_step(linked_);
    if (after_step && !after_step(step)) break;
    if ((has_waited || !is_gated) && has_ended()) break;
  }
  settle();
}

bool Execution::settle() {
  linked_.wait();
  require_mapped_files_unchanged();
  cluster::largest(0);
  return !linked_.take_back_skipped_steps();
}

std::vector<HostTensor> Execution::outputs(int routine) {
  return linked_.replicas().front().read(linked_.plan().routines[routine].outputs);
}

std::vector<NamedTensor> Execution::read(const std::map<std::string, int>& buffers, int replica) {
  std::vector<int> ids;
  for (const auto& [name, buffer] : buffers) ids.push_back(buffer);
  const std::vector<HostTensor> tensors = linked_.replicas()[replica].read(ids);
  std::vector<NamedTensor> named;
  for (const auto& [name, buffer] : buffers) named.push_back({name, tensors[named.size()]});
  return named;
}

std::vector<NamedTensor> Execution::states(int replica) { return read(state_buffers_, replica); }

void Execution::assign_states(int replica, const std::vector<NamedTensor>& states) {
  for (const auto& [name, tensor] : states) linked_.replicas()[replica].write(state_buffers_.at(name), tensor);
  linked_.synchronize();
}

std::vector<NamedTensor> Execution::results() { return read(result_buffers_, 0); }

Results execute(const Program& program, Backend& backend, const ExecuteOptions& options) {
  std::deque<Device> devices = open_devices(backend, 0, options.link.replicas, std::nullopt);
  const Target target = choose_target(backend, devices.front(), options.architecture);
  StageTimes times;
  Build built = build(program, target, *backend.toolchain(target), options.generate, options.cache, times);
  ensure(plan::is_consistent(built.plan, program), "a plan refers to what is not there");
  Execution execution(program, std::move(built.plan), devices, options.link);

  for (const RoutineRun& run : options.runs) execution.run(run);
  for (int routine = 0; options.runs.empty() && routine < std::ssize(program.routines); ++routine) {
    execution.run({routine, program.routines[routine].steps});
  }
  Results results;
  for (auto& [name, tensor] : execution.results()) results.emplace(std::move(name), std::move(tensor));
  return results;
}

}  // namespace tjit
