#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/plan/plan.hpp"
#include "core/target/target.hpp"

/// What a backend implements. It can stay thin, because the runtime above it checks bounds and launch limits, counts
/// bytes and events, never asks for an empty allocation, copy, fill or launch, and keeps memory and recordings alive
/// until the work that uses them is done. One host thread makes every call, and destroys a device after all that came
/// from it. Failures are thrown as Errors; those of queued work surface at a later wait.
namespace tjit::driver {

struct DeviceProperties {
  std::string name;
  Target target;                           ///< Its own architecture and hardware limits.
  std::vector<std::string> architectures;  ///< Every Target name whose code it runs.
  int processors = 1;                      ///< Cores that the process may use, or a GPU's multiprocessors.
  std::string matrix_units;                ///< Such as "tensor cores"; empty if it has none.
  int64_t total_bytes = 0;
  bool is_host = false;           ///< Its kernels and the host read the same memory.
  bool has_async_streams = true;  ///< Otherwise queued work runs at once.
  int suggested_streams = 1;
  std::vector<int> peers;  ///< The driver's other devices that it can copy to.
};

enum class MemoryKind : uint8_t {
  Device,
  Managed,  ///< On the device, and the host may touch it while it is attached to the host.
  Pinned,   ///< On the host, and any device can copy to or from it without blocking.
};

enum class Attachment : uint8_t { Global, Host, Stream };

/// One end of a copy.
struct Address {
  static constexpr int kHost = -1;
  std::byte* pointer = nullptr;
  int device = kHost;
};

/// A KernelCall or a MatmulCall, with the address of each argument; offsets are already added.
/// The address of an empty buffer may be null.
struct BoundLaunch {
  const plan::Launch* launch = nullptr;
  std::vector<void*> arguments;
  std::vector<std::span<const std::byte>> buffers;  ///< For each argument, all that the launch may touch through it.
  bool is_gate = false;  ///< It is a procedure's gate, which comes first and decides whether the others run.
};

/// The end of a queue, at the moment it was marked.
class Event {
 public:
  virtual ~Event() = default;
  virtual bool is_done() = 0;
  /// Blocks the host.
  virtual void wait() = 0;
};

/// The moment at which a queue reached some point, by its device's clock.
class Stamp {
 public:
  virtual ~Stamp() = default;
  /// Both are from one device, and their queues have been awaited since.
  virtual double milliseconds_since(const Stamp& earlier) const = 0;
};

/// A plan's modules, loaded on one device.
class Code {
 public:
  virtual ~Code() = default;
};

/// Launches that are replayed as if in order, as one piece of work: on CUDA, a graph.
class Recording {
 public:
  virtual ~Recording() = default;
};

/// Work that runs in order.
class Queue {
 public:
  virtual ~Queue() = default;

  /// At least one end is on this queue's device. The other may be there too, on a peer, or any host memory.
  virtual void copy(Address to, Address from, int64_t bytes) = 0;
  /// Writes the low `width` bytes (1, 2 or 4) of `pattern`, `count` times.
  virtual void fill(std::byte* to, uint32_t pattern, int width, int64_t count) = 0;
  /// Says who will use a whole managed allocation from here on.
  virtual void attach(std::byte* allocation, Attachment attachment) = 0;

  /// Runs nothing. The result is replayed only on this queue, and dies before it and before `code`.
  virtual std::unique_ptr<Recording> record(const Code& code, std::span<const BoundLaunch> launches) = 0;
  virtual void replay(const Recording& recording) = 0;

  virtual std::shared_ptr<Event> mark() = 0;
  /// Later work waits for an event from any queue of the same driver. The host does not.
  virtual void wait_for(const std::shared_ptr<Event>& event) = 0;
  virtual std::shared_ptr<Stamp> stamp() = 0;
  virtual bool is_idle() = 0;
  virtual void synchronize() = 0;
};

struct QueueOptions {
  bool urgent = false;  ///< Has the device's highest priority.
  /// The host has other work to queue meanwhile. Otherwise a CPU may run the work on the host's own thread.
  bool overlaps = false;
  int threads = 1;  ///< On a CPU, how many work on its kernels.
};

class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceProperties& properties() const = 0;
  virtual int64_t free_bytes() const = 0;
  /// Aligned to 256 bytes, with unspecified contents. Released when the last owner lets go.
  virtual std::shared_ptr<std::byte> allocate(int64_t bytes, MemoryKind kind) = 0;
  /// Loads the binaries and finds the kernels. The plan outlives the result.
  virtual std::unique_ptr<Code> load(const plan::Plan& plan) = 0;
  virtual std::unique_ptr<Queue> create_queue(const QueueOptions& options) = 0;
};

/// Costs nothing to construct: whatever takes time waits for the first call that needs it.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual std::string_view name() const = 0;
  /// At least 1. Otherwise it throws an Error with status Unavailable, which says why the backend cannot run.
  virtual int device_count() = 0;
  virtual std::unique_ptr<Device> open(int index) = 0;
};

}  // namespace tjit::driver
