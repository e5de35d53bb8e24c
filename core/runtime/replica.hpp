#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "core/runtime/context.hpp"

namespace tjit {

/// A procedure, cut into the pieces that are queued one at a time. With one stream and no all_reduce it is one piece.
struct Timetable {
  /// Launches of one stream with no wait between them, or one all_reduce.
  struct Segment {
    int stream = 0;
    std::vector<const plan::Launch*> launches;
    std::vector<int> waits;  ///< Earlier segments.
    bool is_awaited = false;
    const plan::Launch* all_reduce = nullptr;
  };

  /// `movable` tells which buffers may lie elsewhere from one step to the next.
  Timetable(const plan::Plan& plan, const plan::Procedure& procedure, const std::vector<bool>& movable,
            bool segment_per_launch = false);

  /// Puts a gate in front, if the procedure is one piece for the device. Says whether it was.
  bool add_gate(const plan::Launch& launch);

  std::vector<Segment> segments;
  const plan::Launch* gate = nullptr;
  int streams = 1;
  std::vector<int> moving_buffers;  ///< The movable ones that it uses.
};

/// One copy of the program's state, with the streams that compute it.
class Replica {
 public:
  Replica(const plan::Plan& plan, DeviceContext& root, const driver::Code& code, int number, int streams,
          const driver::QueueOptions& options);

  int number() const { return number_; }
  DeviceContext& context() { return context_; }
  DeviceContext& root() { return root_; }
  /// A step starts after all that is queued on stream 0, and ends there.
  Stream& stream(int index = 0) { return streams_[index]; }
  std::deque<Stream>& streams() { return streams_; }

  /// A step is `begin_step`, then `enter`, `replay` and `leave` for each segment in order, then `end_step`.
  void begin_step(const Timetable& timetable);
  void enter(const Timetable::Segment& segment);
  void replay(const Timetable& timetable, int segment);
  void leave(const Timetable& timetable, int segment);
  void end_step(const Timetable& timetable, const plan::Procedure& procedure);

  /// Queues a copy of the tensor into a buffer.
  void write(int buffer, const HostTensor& tensor);
  /// Waits, and gives the buffers' values. On a CPU these are the buffers themselves, which the next step overwrites.
  std::vector<HostTensor> read(std::span<const int> buffers);
  void synchronize();

 private:
  /// A recording for each segment, with the addresses that its moving buffers had.
  struct Recorded {
    const Timetable* timetable = nullptr;
    std::vector<const std::byte*> addresses;
    std::vector<std::shared_ptr<const driver::Recording>> segments;
  };

  bool is_current(const Recorded& recorded, const Timetable& timetable) const;
  Recorded record(const Timetable& timetable);

  const plan::Plan& plan_;
  DeviceContext& root_;
  const driver::Code& code_;
  int number_;
  DeviceContext context_;
  std::deque<Stream> streams_;
  std::deque<Recorded> recorded_;  ///< The newest first.
  const Recorded* current_ = nullptr;
  std::vector<Event> segment_ends_;
};

}  // namespace tjit
