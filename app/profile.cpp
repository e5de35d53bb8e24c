#include "app/profile.hpp"

#include <algorithm>

#include "core/pipeline/stopwatch.hpp"
#include "core/plan/arrange.hpp"
#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace tjit::app {
namespace {

constexpr int64_t kMostRuns = 1000;

double billions_a_second(int64_t amount, double milliseconds) {
  return static_cast<double>(amount) / milliseconds / 1e6;
}

}  // namespace

double median_of(std::span<const double> sorted) {
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

Profile::Profile(LinkedPlan& linked, const std::vector<RoutineRun>& turns, int64_t runs) {
  const plan::Plan& plan = linked.plan();
  for (const RoutineRun& turn : turns) {
    const plan::Procedure& routine = plan.routines[turn.routine];
    std::vector<std::vector<double>> times(routine.launches.size());
    for (int64_t run = 0; run < std::min(runs, kMostRuns); ++run) {
      Stopwatch stopwatch;
      linked.step_by_launch(turn.routine, [&](int launch) { times[launch].push_back(stopwatch.restart()); });
    }
    for (size_t launch = 0; launch < times.size(); ++launch) {
      std::ranges::sort(times[launch]);
      Row row{routine.name, plan::work_of(plan, routine.launches[launch]), {}, median_of(times[launch])};
      for (const int origin : routine.launches[launch].origins) row.nodes.push_back(plan.origins[origin].name);
      milliseconds_ += row.milliseconds;
      rows_.push_back(std::move(row));
    }
  }
}

std::string Profile::table() const {
  std::string text =
      fmt::format("{:>10} {:>6} {:>8} {:>8} {:>8}  {:<10} nodes", "ms", "share", "GB/s", "Gop/s", "items", "kernel");
  for (const auto& [routine, work, nodes, milliseconds] : rows_) {
    text += fmt::format("\n{:10.4f} {:5.1f}% {:8.1f} {:8.1f} {:8}  {:<10} {}", milliseconds,
                        100 * milliseconds / milliseconds_, billions_a_second(work.bytes, milliseconds),
                        billions_a_second(work.operations, milliseconds), work.items, work.name, listing(nodes));
  }
  return text;
}

Tree Profile::describe() const {
  Tree list = Tree::list();
  for (const auto& [routine, work, nodes, milliseconds] : rows_) {
    list.push(Tree::record({{"routine", routine},
                            {"kernel", work.name},
                            {"nodes", Tree::list_of(nodes)},
                            {"ms", milliseconds},
                            {"share", milliseconds / milliseconds_},
                            {"bytes", work.bytes},
                            {"operations", work.operations}}));
  }
  return list;
}

}  // namespace tjit::app
