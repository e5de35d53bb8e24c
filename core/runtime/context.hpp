#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/plan/plan.hpp"
#include "core/runtime/stream.hpp"

namespace tjit {

/// Buffers that share one allocation.
struct PoolLayout {
  struct Entry {
    int buffer;
    int64_t offset;
  };
  std::string name;
  std::vector<Entry> entries;
  int64_t bytes = 0;
};

/// Where each of a plan's buffers will lie. It holds no addresses, so every context of a run follows the same one.
struct Layout {
  struct Options {
    bool borrows = false;            ///< Loaded values that only the set-up reads are used as they lie on the host.
    bool borrows_for_steps = false;  ///< So are those that the routines read.
    bool guarded = false;            ///< Each buffer has bytes of its own, between guard bytes.
  };

  Layout(const plan::Plan& plan, const Options& options);

  /// In a device's root, read by all its replicas.
  PoolLayout weights{"weights"};
  PoolLayout setup{"set-up"};  ///< Freed once the set-up has run.
  std::vector<int> borrowed;
  int64_t borrowed_bytes = 0;
  std::vector<int> setup_only;  ///< The borrowed buffers and those of `setup` that no routine reads.

  /// In each replica.
  PoolLayout state{"state"};
  PoolLayout temporaries{"temporaries"};

  /// Whether the set-up can give each replica different values.
  bool setup_varies = false;
};

/// Owns some of a plan's buffers on one device. It sees its ancestors' buffers too, and frees only its own.
class DeviceContext {
 public:
  DeviceContext(const plan::Plan& plan, Device& device, std::string name, DeviceContext* parent = nullptr);

  Device& device() const { return device_; }
  bool owns(int buffer) const { return buffers_[buffer].has_value(); }
  const Memory& memory(int buffer) const;

  /// Allocates a pool, and gives all of it.
  Memory add_pool(const PoolLayout& layout, driver::MemoryKind kind);
  void add_borrowed(int buffer, const HostTensor& tensor);
  /// Moves a buffer, its own or an ancestor's, and gives where it was.
  Memory rebind(int buffer, Memory memory);
  /// Trades the places of two of its own buffers.
  void exchange(int first, int second) { buffers_[first].swap(buffers_[second]); }
  /// Frees the memory once the last buffer in it is released.
  void release(int buffer) { buffers_[buffer].reset(); }

  /// Fills the buffers of a guarded pool with NaN, and the bytes around them with marks that `check_guards` expects.
  void poison(Stream& stream, const PoolLayout& layout, const Memory& pool);
  void check_guards(Stream& stream) const;
  /// Has AddressSanitizer report any use of the bytes between the buffers of a pool on the host.
  void fence(Stream& stream, const PoolLayout& layout, const Memory& pool) const;

  Tree describe() const;

 private:
  struct Pool {
    const PoolLayout* layout;
    driver::MemoryKind kind;
  };
  struct Guard {
    int buffer;
    Memory bytes;
  };

  const plan::Plan& plan_;
  Device& device_;
  std::string name_;
  DeviceContext* parent_;
  std::vector<std::optional<Memory>> buffers_;
  std::vector<Pool> pools_;
  std::vector<int> borrowed_;
  std::vector<Guard> guards_;
};

}  // namespace tjit
