#include "app/timing.hpp"

#include <algorithm>
#include <cstdio>

#include "core/pipeline/stopwatch.hpp"
#include "core/runtime/cluster.hpp"
#include "core/support/error.hpp"
#include "core/support/file.hpp"

namespace tjit::app {
namespace {

constexpr double kWarmUpMilliseconds = 50;
constexpr double kTimedMilliseconds = 500;
/// A wait costs a GPU more than a small step does, so there a run is this long a batch of steps with one wait.
constexpr double kBatchMilliseconds = 4;
constexpr int64_t kFewestRounds = 3;
constexpr int64_t kMostRounds = 20;
constexpr int kTransferRuns = 5;
/// The machine is noisy if the rounds' medians spread by this share, or if threads wait this share of the time.
constexpr double kNoisyShare = 0.1;
/// Over a shorter time, one interruption would pass for a busy machine.
constexpr double kLeastNoisyWaitMilliseconds = 10;

bool any_rank(bool wants_more) { return cluster::largest(wants_more ? 1 : 0) != 0; }

/// How long this process's threads have been ready to run and had no core, or 0 if the system does not say.
double milliseconds_waited() {
  const std::string threads = "/proc/self/task";
  double total = 0;
  for (const std::string& thread : list_folder(threads)) {
    const std::string figures = try_read_file(fmt::format("{}/{}/schedstat", threads, thread)).value_or("");
    if (double nanoseconds = 0; std::sscanf(figures.c_str(), "%*f %lf", &nanoseconds) == 1) total += nanoseconds / 1e6;
  }
  return total;
}

/// The runs of one contestant.
class Lane {
 public:
  explicit Lane(const Contestant& contestant) : contestant_(contestant) {}

  void warm_up() {
    const bool is_host = contestant_.linked.is_on_host();
    const Stopwatch stopwatch;
    for (bool is_short = !is_host; is_short || any_rank(stopwatch.milliseconds() < kWarmUpMilliseconds);) {
      const double step = run_once();
      is_short = !is_host && any_rank(step * static_cast<double>(batch_) < kBatchMilliseconds);
      if (is_short) batch_ *= 2;
    }
  }

  /// With 0 `runs`, it runs for its share of the time.
  void take_round(int64_t runs) {
    const int64_t most = runs > 0 ? runs : kMostTimedRuns / kMostRounds;
    const double waited_before = milliseconds_waited();
    const Stopwatch stopwatch;
    std::vector<double> round;
    do {
      round.push_back(run_once());
    } while (std::ssize(round) < most &&
             (runs > 0 || any_rank(stopwatch.milliseconds() < kTimedMilliseconds / kMostRounds)));
    elapsed_ += stopwatch.milliseconds();
    waited_ += milliseconds_waited() - waited_before;
    times_.insert(times_.end(), round.begin(), round.end());
    round_medians_.push_back(Distribution::of(std::move(round)).median);
  }

  bool has_time_left() const { return elapsed_ < kTimedMilliseconds; }

  Timing against(const Lane& first) const {
    std::vector<double> ratios = round_medians_;
    for (size_t round = 0; round < ratios.size(); ++round) ratios[round] /= first.round_medians_[round];
    const Distribution own = Distribution::of(times_);
    return {own, own.median / Distribution::of(first.times_).median, Distribution::of(ratios).spread, noise()};
  }

 private:
  /// The time of one step. Faults are not looked for, since so many steps may carry `step` past the end of a window,
  /// where it is clamped.
  double run_once() {
    const Stopwatch stopwatch;
    for (int64_t step = 0; step < batch_; ++step) contestant_.queue_run();
    contestant_.linked.synchronize();
    return stopwatch.milliseconds() / static_cast<double>(batch_);
  }

  std::optional<std::string> noise() const {
    if (waited_ > std::max(kNoisyShare * elapsed_, kLeastNoisyWaitMilliseconds))
      return fmt::format("threads waited {:.0f} ms for a core, in {:.0f} ms of runs", waited_, elapsed_);
    const Distribution rounds = Distribution::of(round_medians_);
    if (elapsed_ > kWarmUpMilliseconds && rounds.spread > kNoisyShare * rounds.median)
      return fmt::format("the median went from {:.4g} to {:.4g} ms between rounds", rounds.least, rounds.greatest);
    return std::nullopt;
  }

  Contestant contestant_;
  int64_t batch_ = 1;
  std::vector<double> times_;
  std::vector<double> round_medians_;
  double elapsed_ = 0;
  double waited_ = 0;
};

/// The median time to copy each of `from` to its place in `to`.
double time_copies(Stream& stream, const std::vector<Memory>& to, const std::vector<Memory>& from) {
  if (to.empty()) return 0;
  std::vector<double> times;
  for (int run = 0; run < kTransferRuns; ++run) {
    const Stopwatch stopwatch;
    for (size_t index = 0; index < to.size(); ++index) stream.copy(to[index], from[index]);
    stream.synchronize();
    times.push_back(stopwatch.milliseconds());
  }
  return Distribution::of(std::move(times)).median;
}

}  // namespace

Distribution Distribution::of(std::vector<double> samples) {
  std::ranges::sort(samples);
  const auto quantile = [&](double share) {
    const double place = share * static_cast<double>(samples.size() - 1);
    const auto below = static_cast<size_t>(place);
    const double above = samples[std::min(below + 1, samples.size() - 1)];
    return samples[below] + (above - samples[below]) * (place - static_cast<double>(below));
  };
  return {quantile(0.5), samples.front(), samples.back(), (quantile(0.84) - quantile(0.16)) / 2, std::ssize(samples)};
}

void Contestant::queue_run() const {
  for (const RoutineRun& turn : turns) linked.step(turn.routine);
}

size_t Contestant::launches() const {
  size_t count = 0;
  for (const RoutineRun& turn : turns) count += linked.plan().routines[turn.routine].launches.size();
  return count;
}

std::vector<Timing> time_interleaved(std::span<const Contestant> contestants, int64_t runs) {
  std::vector<Lane> lanes(contestants.begin(), contestants.end());
  for (Lane& lane : lanes) lane.warm_up();

  const int64_t rounds = runs > 0 ? std::min(runs, kMostRounds) : kMostRounds;
  for (int64_t round = 0; round < rounds; ++round) {
    const int64_t share = runs * (round + 1) / rounds - runs * round / rounds;
    for (Lane& lane : lanes) lane.take_round(share);
    if (runs == 0 && round + 1 >= kFewestRounds && !any_rank(std::ranges::all_of(lanes, &Lane::has_time_left))) break;
  }
  std::vector<Timing> timings;
  for (const Lane& lane : lanes) timings.push_back(lane.against(lanes.front()));
  return timings;
}

void time_launches(const Contestant& contestant, Timeline& timeline, int64_t runs) {
  constexpr int64_t kEnoughRuns = 100;
  constexpr double kMillisecondsToQueueLaunch = 0.02;
  const auto queue_run = [&](Timeline::Detail detail) {
    timeline.set_detail(detail);
    contestant.queue_run();
  };
  const Stopwatch stopwatch;
  queue_run(Timeline::Detail::Nothing);
  contestant.linked.synchronize();
  // Untimed runs keep a GPU busy while the host queues a timed one, so that no launch waits for the host.
  const double queueing = static_cast<double>(contestant.launches()) * kMillisecondsToQueueLaunch;
  const int lead =
      contestant.linked.is_on_host() ? 0 : cluster::largest(1 + static_cast<int>(queueing / stopwatch.milliseconds()));

  for (int64_t run = 0; run < std::min(runs, kEnoughRuns); ++run) {
    for (int ahead = 0; ahead < lead; ++ahead) queue_run(Timeline::Detail::Nothing);
    queue_run(Timeline::Detail::Everything);
    contestant.linked.synchronize();
    if (any_rank(stopwatch.milliseconds() > kTimedMilliseconds && run + 1 >= kFewestRounds)) break;
  }
  timeline.set_detail(Timeline::Detail::Nothing);
}

Transfers time_transfers(const Contestant& contestant) {
  if (contestant.linked.is_on_host()) return {};
  Replica& replica = contestant.linked.replicas().front();
  const plan::Plan& plan = contestant.linked.plan();
  std::vector<int> inputs;
  for (int id = 0; id < std::ssize(plan.buffers); ++id) {
    if (plan.buffers[id].role == plan::Buffer::Role::Input && replica.root().owns(id)) inputs.push_back(id);
  }
  std::vector<int> outputs;
  for (const RoutineRun& turn : contestant.turns)
    std::ranges::copy(plan.routines[turn.routine].outputs, std::back_inserter(outputs));

  Transfers transfers;
  const auto time_buffers = [&](const std::vector<int>& buffers, bool uploads) {
    std::vector<Memory> on_host;
    std::vector<Memory> on_device;
    for (const HostTensor& tensor : replica.read(buffers)) {
      on_device.push_back(replica.context().memory(buffers[on_host.size()]));
      transfers.bytes += on_host.emplace_back(Memory::of(tensor)).bytes;
    }
    return time_copies(replica.stream(), uploads ? on_device : on_host, uploads ? on_host : on_device);
  };
  transfers.upload_milliseconds = time_buffers(inputs, true);
  transfers.download_milliseconds = time_buffers(outputs, false);
  return transfers;
}

}  // namespace tjit::app
