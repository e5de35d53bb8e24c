#include "core/runtime/replica.hpp"

#include <algorithm>

#include "core/support/error.hpp"

namespace tjit {
namespace {

/// Buffers move with a period of two steps, so two recordings serve a routine, and two more its timed steps.
constexpr size_t kRecordingsPerRoutine = 4;

bool is_empty(const plan::Plan& plan, const plan::Launch& launch) {
  if (const auto* call = std::get_if<plan::KernelCall>(&launch.call)) return plan.kernels[call->kernel].items == 0;
  const auto result = std::ranges::find_if(launch.arguments, &plan::Argument::written);
  return plan.buffers[result->buffer].type.size() == 0;
}

}  // namespace

Timetable::Timetable(const plan::Plan& plan, const plan::Procedure& procedure, const std::vector<bool>& movable,
                     bool segment_per_launch) {
  constexpr int kNone = -1;
  std::vector<bool> awaited(procedure.launches.size());
  for (const plan::Launch& launch : procedure.launches) {
    streams = std::max(streams, launch.stream + 1);
    for (const int earlier : launch.waits) awaited[earlier] = true;
    for (const plan::Argument& argument : launch.arguments) {
      if (movable[argument.buffer]) moving_buffers.push_back(argument.buffer);
    }
  }
  std::ranges::sort(moving_buffers);
  moving_buffers.erase(std::unique(moving_buffers.begin(), moving_buffers.end()), moving_buffers.end());

  std::vector<int> open(streams, kNone);
  std::vector<int> segment_of;
  for (const plan::Launch& launch : procedure.launches) {
    const bool merges = std::holds_alternative<plan::AllReduceCall>(launch.call);
    int& current = open[launch.stream];
    if (current == kNone || merges || !launch.waits.empty()) {
      current = static_cast<int>(segments.size());
      segments.push_back({.stream = launch.stream});
    }
    Segment& segment = segments[current];
    for (const int earlier : launch.waits) segment.waits.push_back(segment_of[earlier]);
    if (merges) segment.all_reduce = &launch;
    if (!merges && !is_empty(plan, launch)) segment.launches.push_back(&launch);
    segment.is_awaited = awaited[segment_of.size()];
    segment_of.push_back(current);
    if (merges || segment.is_awaited || segment_per_launch) current = kNone;
  }
}

bool Timetable::add_gate(const plan::Launch& launch) {
  if (segments.size() != 1 || segments.front().launches.empty()) return false;
  gate = &launch;
  segments.front().launches.insert(segments.front().launches.begin(), gate);
  return true;
}

Replica::Replica(const plan::Plan& plan, DeviceContext& root, const driver::Code& code, int number, int streams,
                 const driver::QueueOptions& options)
    : plan_(plan),
      root_(root),
      code_(code),
      number_(number),
      context_(plan, root.device(), fmt::format("replica {}", number), &root) {
  for (int index = 0; index < streams; ++index) {
    streams_.emplace_back(root.device(), fmt::format("replica {} compute {}", number, index), options);
  }
}

bool Replica::is_current(const Recorded& recorded, const Timetable& timetable) const {
  return recorded.timetable == &timetable &&
         std::ranges::equal(timetable.moving_buffers, recorded.addresses, {},
                            [&](int buffer) -> const std::byte* { return context_.memory(buffer).data.get(); });
}

Replica::Recorded Replica::record(const Timetable& timetable) {
  Recorded recorded{&timetable};
  for (const int buffer : timetable.moving_buffers) recorded.addresses.push_back(context_.memory(buffer).data.get());
  for (const Timetable::Segment& segment : timetable.segments) {
    std::vector<driver::BoundLaunch> bound;
    for (const plan::Launch* launch : segment.launches) {
      bound.push_back({.launch = launch, .is_gate = launch == timetable.gate});
      for (const plan::Argument& argument : launch->arguments) {
        const Memory& memory = context_.memory(argument.buffer);
        bound.back().arguments.push_back(memory.slice(argument.offset, 0).data.get());
        bound.back().buffers.emplace_back(memory.data.get(), memory.bytes);
      }
    }
    recorded.segments.push_back(bound.empty() ? nullptr : streams_[segment.stream].record(code_, bound));
  }
  return recorded;
}

void Replica::begin_step(const Timetable& timetable) {
  auto found = std::ranges::find_if(recorded_, [&](const Recorded& each) { return is_current(each, timetable); });
  if (found == recorded_.end()) {
    if (recorded_.size() > kRecordingsPerRoutine * plan_.routines.size()) recorded_.pop_back();
    recorded_.push_front(record(timetable));
    found = recorded_.begin();
  }
  current_ = &*found;
  if (timetable.streams == 1) return;
  segment_ends_.resize(timetable.segments.size());
  const Event start = stream().mark();
  for (int index = 1; index < timetable.streams; ++index) streams_[index].wait_for(start);
}

void Replica::enter(const Timetable::Segment& segment) {
  for (const int earlier : segment.waits) streams_[segment.stream].wait_for(segment_ends_[earlier]);
}

void Replica::replay(const Timetable& timetable, int segment) {
  if (const auto& recording = current_->segments[segment]) {
    streams_[timetable.segments[segment].stream].replay(recording);
  }
}

void Replica::leave(const Timetable& timetable, int segment) {
  const Timetable::Segment& ended = timetable.segments[segment];
  if (ended.is_awaited) segment_ends_[segment] = streams_[ended.stream].mark();
}

void Replica::end_step(const Timetable& timetable, const plan::Procedure& procedure) {
  for (int index = 1; index < timetable.streams; ++index) stream().wait_for(streams_[index].mark());
  segment_ends_.clear();
  for (const auto& [state, spare] : procedure.swaps) context_.exchange(state, spare);
}

void Replica::write(int buffer, const HostTensor& tensor) {
  const TensorType& type = tensor.type();
  ensure(type == plan_.buffers[buffer].type, "a value does not have its buffer's type");
  // A fill takes a small scalar by value, which spares a transfer.
  if (type.size() == 1 && bytes_of(type.dtype) <= 4) return stream().fill(context_.memory(buffer), tensor.at(0));
  stream().copy(context_.memory(buffer), Memory::of(tensor));
}

std::vector<HostTensor> Replica::read(std::span<const int> buffers) {
  std::vector<HostTensor> tensors;
  for (const int buffer : buffers) {
    const TensorType& type = plan_.buffers[buffer].type;
    if (root_.device().properties().is_host && type.size() > 0) {
      tensors.emplace_back(type, context_.memory(buffer).data);
    } else {
      stream().copy(Memory::of(tensors.emplace_back(type)), context_.memory(buffer));
    }
  }
  stream().synchronize();
  return tensors;
}

void Replica::synchronize() {
  for (Stream& each : streams_) each.synchronize();
}

}  // namespace tjit
