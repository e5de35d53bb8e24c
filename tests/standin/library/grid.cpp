#include "tests/standin/library/grid.hpp"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <csignal>
#include <cstdlib>
#include <numeric>
#include <span>
#include <vector>

#include "core/support/math.hpp"
#include "core/tensor/scalar.hpp"
#include "tests/standin/library/memory.hpp"

namespace standin {
namespace {

constexpr unsigned kWarpThreads = 32;

/// Visits things in the order that the user chose; by default a different one each time.
class Order {
 public:
  Order() {
    const char* setting = std::getenv("TJIT_STANDIN_ORDER");
    const std::string_view choice = setting != nullptr ? setting : "";
    is_forward_ = choice == "forward";
    is_reverse_ = choice == "reverse";
    state_ = std::hash<std::string_view>()(choice);
  }

  template <class Visit>
  void for_each(uint64_t count, Visit visit) {
    uint64_t next = is_reverse_ ? count - 1 : 0;
    uint64_t stride = is_reverse_ ? count - 1 : 1;
    if (!is_forward_ && !is_reverse_) {
      next = random() % count;
      for (stride = random() % count; std::gcd(stride, count) != 1;) ++stride;
    }
    for (uint64_t visited = 0; visited < count; ++visited, next = (next + stride) % count) visit(next);
  }

 private:
  uint64_t random() { return state_ = tjit::mix(state_, 1); }

  bool is_forward_;
  bool is_reverse_;
  uint64_t state_;
};

/// A stack. Only its first entry uses ucontext, whose switches make system calls; all others are by _longjmp.
struct Fiber {
  GuardedBytes stack{size_t{64} << 10, 16};
  jmp_buf start;
  jmp_buf resume;
};

struct Copy {
  unsigned batch;
  std::span<char> to;
  std::span<const char> from;
};

struct Thread {
  enum class State { Ready, AtShuffle, AtBarrier, Done };

  State state = State::Ready;
  Fiber* fiber = nullptr;
  int line = 0;
  unsigned mask = 0;
  Posting posted{};
  unsigned batches = 0;
  std::vector<Copy> copies;
};

// Only one thread of one kernel runs at any moment.
Gpu gpu;
const Entry* running_kernel;
const Word* running_arguments;
Thread* running;
jmp_buf scheduler;
int caught_signal;
std::array<Posting, kWarpThreads> postings;
std::vector<std::unique_ptr<Fiber>> fibers;
std::vector<Fiber*> idle_fibers;

void fiber_main() {
  if (_setjmp(fibers.back()->start) != 0) {
    running_kernel->run_thread(gpu, running_arguments);
    running->state = Thread::State::Done;
  }
  _longjmp(scheduler, 1);
}

void add_fiber() {
  Fiber& fiber = *fibers.emplace_back(std::make_unique<Fiber>());
  idle_fibers.push_back(&fiber);
  ucontext_t context;
  getcontext(&context);
  // Stacks that all ended at the same place in a page would compete for a few cache lines.
  context.uc_stack = {.ss_sp = fiber.stack.data(), .ss_size = fiber.stack.size() - fibers.size() % 64 * 64};
  makecontext(&context, fiber_main, 0);
  if (_setjmp(scheduler) == 0) setcontext(&context);
}

void wait_in(Thread::State state, int line) {
  running->state = state;
  running->line = line;
  if (_setjmp(running->fiber->resume) == 0) _longjmp(scheduler, 1);
}

const Posting* meet(int line, unsigned mask, const Posting& own) {
  running->mask = mask;
  running->posted = own;
  wait_in(Thread::State::AtShuffle, line);
  return postings.data();
}

void start_copy(char* to, const char* from, unsigned bytes, unsigned present) {
  std::fill_n(to, bytes, -1);
  running->copies.push_back({running->batches, {to, bytes}, {from, present}});
}

void await_batches(unsigned pending) {
  std::erase_if(running->copies, [&](const Copy& copy) {
    const bool is_due = copy.batch + pending < running->batches;
    if (is_due) std::fill(std::ranges::copy(copy.from, copy.to.begin()).out, copy.to.end(), 0);
    return is_due;
  });
}

/// While it lives, a kernel that crashes returns to the scheduler.
class SignalTrap {
 public:
  SignalTrap() {
    struct sigaction action {};
    action.sa_flags = SA_NODEFER;
    action.sa_handler = [](int signal) {
      caught_signal = signal;
      _longjmp(scheduler, 1);
    };
    caught_signal = 0;
    for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &action, &previous_[i]);
  }
  SignalTrap(const SignalTrap&) = delete;
  SignalTrap& operator=(const SignalTrap&) = delete;
  ~SignalTrap() {
    for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &previous_[i], nullptr);
  }

 private:
  static constexpr std::array kSignals{SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};
  std::array<struct sigaction, kSignals.size()> previous_{};
};

/// Runs a thread until it waits or ends.
void advance(Thread& thread) {
  running = &thread;
  const bool is_new = thread.fiber == nullptr;
  if (is_new) {
    if (idle_fibers.empty()) add_fiber();
    thread.fiber = idle_fibers.back();
    idle_fibers.pop_back();
  }
  if (_setjmp(scheduler) == 0) _longjmp(is_new ? thread.fiber->start : thread.fiber->resume, 1);

  require(caught_signal != SIGSEGV && caught_signal != SIGBUS, "a thread touched memory out of bounds",
          CUDA_ERROR_ILLEGAL_ADDRESS);
  require(caught_signal == 0, "a thread made a misaligned access, or did something else that C++ leaves undefined",
          CUDA_ERROR_ILLEGAL_INSTRUCTION);
  if (thread.state == Thread::State::Done) idle_fibers.push_back(thread.fiber);
}

/// When no lane can run, completes the shuffles that they wait at, and says whether there were any.
bool exchange(std::span<Thread> warp) {
  const auto is_shuffling = [](const Thread& lane) { return lane.state == Thread::State::AtShuffle; };
  unsigned checked = 0;
  for (unsigned lane = 0; lane < warp.size(); ++lane) {
    Thread& thread = warp[lane];
    if (!is_shuffling(thread)) continue;
    require((thread.mask >> lane & 1U) != 0, "a shuffle involves a lane outside its mask", CUDA_ERROR_LAUNCH_FAILED);
    for (unsigned other = 0; other < kWarpThreads && (checked >> lane & 1U) == 0; ++other) {
      if ((thread.mask >> other & 1U) == 0) continue;
      require(other < warp.size() && is_shuffling(warp[other]) && warp[other].line == thread.line &&
                  warp[other].mask == thread.mask,
              "a lane that a shuffle's mask names never arrives", CUDA_ERROR_LAUNCH_FAILED);
    }
    checked |= thread.mask;
    postings[lane] = thread.posted;
  }
  for (Thread& thread : warp) {
    if (is_shuffling(thread)) thread.state = Thread::State::Ready;
  }
  return checked != 0;
}

/// When every thread has ended or is at a barrier, lets the latter go on, and says whether there were any.
bool release_barrier(std::span<Thread> block) {
  const Thread* first = nullptr;
  for (Thread& thread : block) {
    if (thread.state != Thread::State::AtBarrier) continue;
    if (first == nullptr) first = &thread;
    require(thread.line == first->line, "threads wait at different barriers", CUDA_ERROR_LAUNCH_FAILED);
    thread.state = Thread::State::Ready;
  }
  return first != nullptr;
}

/// Each warp runs as far ahead of the others as it can, which is what shows a missing barrier.
void run_block(std::span<Thread> block, Order& order) {
  std::ranges::fill(block, Thread{});
  do {
    order.for_each(tjit::ceil_div(std::ssize(block), kWarpThreads), [&](size_t index) {
      const size_t first = index * kWarpThreads;
      const std::span warp = block.subspan(first, std::min<size_t>(kWarpThreads, block.size() - first));
      do {
        order.for_each(warp.size(), [&](size_t lane) {
          gpu.thread.x = first + lane;
          if (warp[lane].state == Thread::State::Ready) advance(warp[lane]);
        });
      } while (exchange(warp));
    });
  } while (release_barrier(block));
}

}  // namespace

void run_grid(const Entry& kernel, const Grid& grid, const Word* arguments) {
  using tjit::DType;
  using tjit::Scalar;
  const GuardedBytes shared(grid.shared_bytes, 16);
  gpu = {
      .threads = {grid.threads},
      .blocks = {grid.blocks},
      .shared = reinterpret_cast<char*>(shared.data()),
      .barrier = [](int line) { wait_in(Thread::State::AtBarrier, line); },
      .meet = meet,
      .start_copy = start_copy,
      .end_batch = [] { ++running->batches; },
      .await_batches = await_batches,
      .to_f16 = [](double value) -> unsigned short { return Scalar::from_double(DType::F16, value).bits; },
      .to_bf16 = [](double value) -> unsigned short { return Scalar::from_double(DType::BF16, value).bits; },
      .from_f16 =
          [](unsigned short bits) {
            return static_cast<float>(Scalar{DType::F16, bits}.as_double());
          },
  };
  running_kernel = &kernel;
  running_arguments = arguments;
  // A fault leaves fibers in the middle of their threads, and they start afresh like any other.
  idle_fibers.clear();
  for (const auto& fiber : fibers) idle_fibers.push_back(fiber.get());

  const SignalTrap trap;
  std::vector<Thread> block(grid.threads);
  Order order;
  order.for_each(grid.blocks, [&](unsigned index) {
    gpu.block.x = index;
    shared.poison();
    run_block(block, order);
  });
  shared.check_margins();
}

}  // namespace standin
