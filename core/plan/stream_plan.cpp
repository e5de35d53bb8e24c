#include <algorithm>
#include <functional>
#include <unordered_map>

#include "core/plan/arrange.hpp"
#include "core/plan/stream_order.hpp"

namespace tjit::plan {
namespace {

constexpr double kLaunchNanoseconds = 100;
/// What a wait between streams costs, so that a chain stays on one stream.
constexpr double kWaitNanoseconds = 5000;
constexpr double kOperationsPerNanosecond = 64;
constexpr double kBytesPerNanosecond = 64;

/// Finds the earlier launches that each must follow: writers of what it uses, and readers of what it writes.
class Hazards {
 public:
  /// Takes the launches in order, and gives the latest first.
  std::vector<int> add(int index, const Launch& launch) {
    std::vector<int> earlier;
    for (const Argument& argument : launch.arguments) {
      Uses& uses = uses_[argument.buffer];
      if (uses.writer >= 0) earlier.push_back(uses.writer);
      if (argument.written) {
        earlier.insert(earlier.end(), uses.readers.begin(), uses.readers.end());
        uses = {index, {}};
      } else {
        uses.readers.push_back(index);
      }
    }
    std::erase(earlier, index);
    std::ranges::sort(earlier, std::greater());
    return earlier;
  }

 private:
  struct Uses {
    int writer = -1;
    std::vector<int> readers;  ///< Since that write.
  };
  std::unordered_map<int, Uses> uses_;
};

/// List scheduling: each launch goes to the stream on which it could start soonest.
void assign_routine(const Plan& plan, std::vector<Launch>& launches, int streams) {
  Hazards hazards;
  StreamOrder order(launches, streams);
  std::vector<double> stream_ends(streams);
  std::vector<double> launch_ends(launches.size());
  for (int index = 0; index < std::ssize(launches); ++index) {
    Launch& launch = launches[index];
    const std::vector<int> needed = hazards.add(index, launch);

    std::vector<double> starts = stream_ends;
    for (const int earlier : needed) {
      for (int stream = 0; stream < streams; ++stream) {
        if (stream == launches[earlier].stream) continue;
        starts[stream] = std::max(starts[stream], launch_ends[earlier] + kWaitNanoseconds);
      }
    }
    launch.stream = static_cast<int>(std::ranges::min_element(starts) - starts.begin());
    stream_ends[launch.stream] = launch_ends[index] =
        starts[launch.stream] + kLaunchNanoseconds + estimated_nanoseconds(work_of(plan, launch));

    order.begin(index);
    for (const int earlier : needed) {
      if (order.precedes(earlier, index)) continue;
      launch.waits.push_back(earlier);
      order.add_wait(index, earlier);
    }
  }
}

}  // namespace

Kernel work_of(const Plan& plan, const Launch& launch) {
  if (const auto* call = std::get_if<KernelCall>(&launch.call)) return plan.kernels[call->kernel];
  const auto* matmul = std::get_if<MatmulCall>(&launch.call);
  Kernel work{.name = matmul != nullptr ? "matmul" : "all_reduce"};
  if (matmul != nullptr) work.operations = matmul->batch * matmul->m * matmul->n * matmul->k;
  for (const Argument& argument : launch.arguments) work.bytes += plan.buffers[argument.buffer].type.bytes();
  return work;
}

double estimated_nanoseconds(const Kernel& kernel) {
  return static_cast<double>(kernel.operations) / kOperationsPerNanosecond +
         static_cast<double>(kernel.bytes) / kBytesPerNanosecond;
}

void assign_streams(Plan& plan, int streams) {
  if (streams == 1) return;
  for (Procedure& routine : plan.routines) assign_routine(plan, routine.launches, streams);
}

}  // namespace tjit::plan
