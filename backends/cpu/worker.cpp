#include "backends/cpu/worker.hpp"

#include <deque>
#include <exception>
#include <mutex>

#include "backends/cpu/threads.hpp"

namespace tjit::cpu {

struct Worker::State {
  std::mutex mutex;
  std::deque<std::function<void()>> jobs;  ///< An empty one ends the thread.
  std::exception_ptr failure;              ///< Written once, before `has_failed`.
  std::atomic<bool> has_failed{false};
  // These wrap around, so only their differences mean anything.
  alignas(kCacheLine) std::atomic<uint32_t> submitted{0};
  alignas(kCacheLine) std::atomic<uint32_t> finished{0};

  std::function<void()> next_job() {
    wait_until(submitted, [&](uint32_t count) { return count != finished; });
    const std::lock_guard lock(mutex);
    std::function<void()> job = std::move(jobs.front());
    jobs.pop_front();
    return job;
  }

  void serve() {
    while (std::function<void()> job = next_job()) {
      try {
        if (!has_failed) job();
      } catch (...) {
        failure = std::current_exception();
        has_failed = true;
      }
      job = nullptr;
      ++finished;
      finished.notify_all();
    }
  }
};

class Worker::Mark final : public driver::Event {
 public:
  explicit Mark(std::shared_ptr<State> state) : state_(std::move(state)), jobs_(state_->submitted) {}

  bool is_done() override { return covers(state_->finished); }

  void wait() override {
    wait_until(state_->finished, [&](uint32_t finished) { return covers(finished); });
    if (state_->has_failed) std::rethrow_exception(state_->failure);
  }

 private:
  bool covers(uint32_t finished) const { return static_cast<int32_t>(finished - jobs_) >= 0; }

  std::shared_ptr<State> state_;
  uint32_t jobs_;
};

Worker::Worker()
    : state_(std::make_shared<State>()), thread_(start_thread([state = state_.get()] { state->serve(); })) {}

Worker::~Worker() {
  submit(nullptr);
  thread_.join();
}

void Worker::submit(std::function<void()> job) {
  {
    const std::lock_guard lock(state_->mutex);
    state_->jobs.push_back(std::move(job));
  }
  ++state_->submitted;
  state_->submitted.notify_one();
}

std::shared_ptr<driver::Event> Worker::mark() const { return std::make_shared<Mark>(state_); }

}  // namespace tjit::cpu
