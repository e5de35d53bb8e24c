#pragma once

#include "core/kernel/stage_body.hpp"

namespace tjit::loop {

/// A product's operand in scratch memory. It has several buffers, so that some can fill while one is read.
class Panel {
 public:
  /// Takes its room at the end of scratch memory.
  Panel(const StageContext& context, const tile::Panel& plan, int buffers);

  const tile::Panel& plan() const { return plan_; }
  DType dtype() const { return context_.stage.values[plan_.value].dtype; }
  ArrayAccess array() const { return context_.array(memory_, dtype()); }
  Index position(const Index& buffer, const Index& outer, const Index& inner) const;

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

/// Closes the batch of this thread's fetches.
void end_batch(const StageContext& context);
/// Waits until the whole group has no more than the last `pending` batches unfinished.
void await_batches(const StageContext& context, int pending);

}  // namespace tjit::loop
