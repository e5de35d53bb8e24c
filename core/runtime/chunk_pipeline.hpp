#pragma once

#include <array>
#include <functional>
#include <vector>

#include "core/runtime/linked_plan.hpp"

namespace tjit {

/// Runs a plan's one routine on a new slice of some inputs at each step, with no relinking. Those inputs and the
/// outputs have two places each, so while one step computes, the next slice arrives and the last results leave.
class ChunkPipeline {
 public:
  /// Takes a step's outputs, which are valid only during the call.
  using Sink = std::function<void(const std::vector<HostTensor>& outputs)>;

  /// The plan was linked with `chunked`. `inputs` are the buffers that change.
  ChunkPipeline(LinkedPlan& linked, std::vector<int> inputs, Sink sink);

  /// Queues a step with a slice for each input, then hands the previous step's outputs to the sink.
  void push(const std::vector<HostTensor>& slices);
  /// Hands over the last step's outputs.
  void finish();

 private:
  /// One buffer's place on a device, and the pinned memory that it passes through. A CPU needs none of the latter.
  struct Place {
    Memory device;
    Memory staging;
  };
  /// All that one step in flight needs.
  struct Slot {
    std::vector<std::vector<Place>> inputs;  ///< By device, then by input.
    std::vector<Place> outputs;
    std::vector<Event> ends;  ///< After these, the outputs are on the host and the slot is free.
  };

  Place make_place(DeviceContext& context, int buffer, bool is_spare) const;
  void upload(Slot& slot, size_t device, const std::vector<HostTensor>& slices);
  void download(Slot& slot);
  void drain(Slot& slot);

  LinkedPlan& linked_;
  std::vector<int> inputs_;
  const std::vector<int>& outputs_;
  Sink sink_;
  bool is_host_;
  std::vector<DeviceContext*> roots_;
  std::vector<Stream*> uploads_;  ///< By device.
  Stream* downloads_ = nullptr;
  std::array<Slot, 2> slots_;
  int64_t steps_ = 0;
};

}  // namespace tjit
