#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "core/runtime/driver.hpp"

namespace tjit::cpu {

/// A thread that does jobs in order. Once one has failed it skips the rest, and every later wait throws that error.
class Worker {
 public:
  Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  /// Finishes its jobs first.
  ~Worker();

  void submit(std::function<void()> job);
  /// The end of the jobs submitted so far. It may outlive the worker.
  std::shared_ptr<driver::Event> mark() const;

 private:
  struct State;
  class Mark;

  std::shared_ptr<State> state_;
  std::thread thread_;
};

}  // namespace tjit::cpu
