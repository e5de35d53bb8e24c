#pragma once

#include <deque>

#include "core/kernel/stage_body.hpp"

namespace tjit::loop {

/// Where element `place` of a line lies in an array of halves that quads read. Lines are cut into pieces of 128 bytes,
/// and in each the vectors are shuffled by the line's number, so that eight lines at one place fill all banks.
Index swizzled(int64_t lines, const Index& line, const Index& place);

/// A product's operand in scratch memory.
class Panel {
 public:
  /// Takes its room at the end of scratch memory.
  Panel(const StageContext& context, const tile::Panel& plan);

  const tile::Panel& plan() const { return plan_; }
  DType dtype() const { return context_.stage.values[plan_.value].dtype; }
  ArrayAccess array() const { return context_.array(memory_, dtype()); }
  Index position(const Index& buffer, const Index& outer, const Index& inner) const;
  int64_t lines() const { return shape_[0]; }

  /// The whole group starts to fill a buffer with the step that begins at `origin`, one index an axis. What lies past
  /// the end of a serial axis is zero.
  void fetch(const Index& buffer, const Indices& origin) const;

 private:
  void copy(const Patch& patch, int last_axis, const Index& destination) const;

  const StageContext& context_;
  const tile::Panel& plan_;
  Shape shape_;
  int memory_;
};

/// Lays out scratch memory for the stage.
std::deque<Panel> make_panels(const StageContext& context);

/// Closes the batch of this thread's fetches.
void end_batch(const StageContext& context);
/// Waits until the whole group has no more than the last `pending` batches unfinished.
void await_batches(const StageContext& context, int pending);

}  // namespace tjit::loop
