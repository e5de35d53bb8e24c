#include "core/runtime/chunk_pipeline.hpp"

#include <algorithm>

namespace tjit {
namespace {

/// Looking for faults drains the pipeline, so it is done only now and then.
constexpr int64_t kStepsBetweenChecks = 32;

/// Copies go ahead of kernels, as the next step waits for them.
constexpr driver::QueueOptions kCopyQueue{.urgent = true, .overlaps = true};

}  // namespace

ChunkPipeline::ChunkPipeline(LinkedPlan& linked, std::vector<int> inputs, Sink sink)
    : linked_(linked),
      inputs_(std::move(inputs)),
      outputs_(linked.plan().routines.front().outputs),
      sink_(std::move(sink)),
      is_host_(linked.is_on_host()) {
  for (Replica& replica : linked.replicas()) {
    if (std::ranges::count(roots_, &replica.root()) == 0) roots_.push_back(&replica.root());
  }
  DeviceContext& first = linked.replicas().front().context();
  for (Slot& slot : slots_) {
    const bool is_spare = &slot != slots_.data();
    for (const int buffer : outputs_) slot.outputs.push_back(make_place(first, buffer, is_spare));
    for (DeviceContext* root : roots_) {
      std::vector<Place>& places = slot.inputs.emplace_back();
      for (const int buffer : inputs_) places.push_back(is_host_ ? Place{} : make_place(*root, buffer, is_spare));
    }
  }
  if (is_host_) {
    int64_t next_slices = 0;
    for (const int buffer : inputs_) next_slices += first.memory(buffer).bytes;
    first.device().require_room(next_slices);
    return;
  }
  for (DeviceContext* root : roots_) uploads_.push_back(&linked.add_stream(root->device(), "upload", kCopyQueue));
  downloads_ = &linked.add_stream(first.device(), "download", kCopyQueue);
}

ChunkPipeline::Place ChunkPipeline::make_place(DeviceContext& context, int buffer, bool is_spare) const {
  Device& device = context.device();
  Place place{context.memory(buffer)};
  if (is_spare) {
    device.require_room(place.device.bytes);
    place.device = device.allocate(place.device.bytes);
  }
  if (!is_host_) place.staging = device.allocate(place.device.bytes, driver::MemoryKind::Pinned);
  return place;
}

void ChunkPipeline::upload(Slot& slot, size_t device, const std::vector<HostTensor>& slices) {
  DeviceContext& root = *roots_[device];
  for (size_t input = 0; input < inputs_.size(); ++input) {
    Place& place = slot.inputs[device][input];
    if (is_host_) {
      place.device = root.device().borrow(slices[input]);
    } else {
      std::copy_n(slices[input].data(), place.staging.bytes, place.staging.data.get());
      uploads_[device]->copy(place.device, place.staging);
    }
    root.rebind(inputs_[input], place.device);
  }
  if (is_host_) return;
  const Event uploaded = uploads_[device]->mark();
  for (Replica& replica : linked_.replicas()) {
    if (&replica.root() == &root) replica.stream().wait_for(uploaded);
  }
}

void ChunkPipeline::download(Slot& slot) {
  for (Replica& replica : linked_.replicas()) {
    // Held by the stream as well as the slot, in case the run fails and the slot goes first.
    for (const int buffer : inputs_) replica.stream().retain(replica.context().memory(buffer).data);
    slot.ends.push_back(replica.stream().mark());
  }
  if (is_host_) return;
  downloads_->wait_for(slot.ends.front());
  for (const Place& place : slot.outputs) downloads_->copy(place.staging, place.device);
  slot.ends.push_back(downloads_->mark());
}

void ChunkPipeline::drain(Slot& slot) {
  if (slot.ends.empty()) return;
  for (const Event& end : slot.ends) end->wait();
  slot.ends.clear();
  if (is_host_) std::ranges::fill(slot.inputs.front(), Place{});
  for (Replica& replica : linked_.replicas()) replica.stream().release_finished();

  std::vector<HostTensor> tensors;
  for (size_t output = 0; output < outputs_.size(); ++output) {
    const Place& place = slot.outputs[output];
    tensors.emplace_back(linked_.plan().buffers[outputs_[output]].type, (is_host_ ? place.device : place.staging).data);
  }
  sink_(tensors);
}

void ChunkPipeline::push(const std::vector<HostTensor>& slices) {
  Slot& slot = slots_[steps_++ % 2];
  for (size_t device = 0; device < roots_.size(); ++device) upload(slot, device, slices);
  Replica& first = linked_.replicas().front();
  for (size_t output = 0; output < outputs_.size(); ++output) {
    first.stream().retain(first.context().rebind(outputs_[output], slot.outputs[output].device).data);
  }
  linked_.step(0);
  download(slot);
  drain(slots_[steps_ % 2]);
  if (steps_ % kStepsBetweenChecks == 0) linked_.wait();
}

void ChunkPipeline::finish() {
  linked_.wait();
  for (Slot& slot : slots_) drain(slot);
}

}  // namespace tjit
