#include "core/pipeline/schedule_agenda.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>

#include "core/schedule/fixed_work.hpp"
#include "core/schedule/shared_sums.hpp"

namespace tjit {
namespace {

using Role = plan::Buffer::Role;

ScheduleOptions with_pins(const Agenda& agenda, ScheduleOptions options) {
  std::vector<std::vector<NodeId>> results;
  for (const auto* tasks : {&agenda.first_values, &agenda.routines}) {
    for (const Agenda::Task& task : *tasks) results.push_back(agenda.results_of(task));
  }
  options.pinned = pin_shared_sums(agenda.computation.graph, results);
  return options;
}

class AgendaScheduler {
 public:
  AgendaScheduler(const Agenda& agenda, const ScheduleOptions& options)
      : agenda_(agenda),
        graph_(agenda.computation.graph),
        scheduler_(graph_, with_pins(agenda, options)),
        buffers_(agenda.buffers) {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (const auto* parameter = graph_[id].as<op::Parameter>()) job_.given[id] = {parameter->variable};
    }
  }

  ScheduledAgenda run() && {
    std::vector<ScheduledProcedure> procedures(1);
    procedures[0].outline.name = "setup";
    for (const Agenda::Task& task : agenda_.first_values) add_task(procedures[0], task);
    add_fixed_work(procedures[0]);
    for (const Agenda::Task& task : agenda_.routines) {
      ScheduledProcedure& routine = procedures.emplace_back();
      routine.outline.name = task.name;
      for (const Agenda::Write& output : task.outputs) routine.outline.outputs.push_back(output.buffer);
      if (task.has_until) {
        routine.outline.until = routine.outline.outputs.back();
        routine.outline.outputs.pop_back();
      }
      add_task(routine, task);
    }
    add_schedule(procedures[0], scheduler_.preparation());
    return {std::move(procedures), std::move(buffers_), scheduler_.tensors()};
  }

 private:
  NodeId node_of(const Agenda::Write& write) const { return agenda_.computation.results[write.result]; }

  int add_buffer(plan::Buffer buffer) {
    buffers_.push_back(std::move(buffer));
    return static_cast<int>(buffers_.size()) - 1;
  }

  void add_task(ScheduledProcedure& procedure, const Agenda::Task& task) {
    job_.results.clear();
    for (const Agenda::Write& output : task.outputs) job_.results.push_back({node_of(output), output.buffer});
    std::vector<tile::Update> updates;
    std::unordered_set<int> changed;
    for (const Agenda::Write& update : task.updates) {
      const auto* unchanged = graph_[node_of(update)].as<op::Parameter>();
      if (unchanged != nullptr && unchanged->variable == update.buffer) continue;
      const auto [spare, is_new] = spares_.emplace(update.buffer, 0);
      if (is_new) spare->second = add_buffer({buffers_[update.buffer].name, buffers_[update.buffer].type, Role::Spare});
      job_.results.push_back({node_of(update), spare->second});
      updates.push_back({update.buffer, spare->second});
      changed.insert(update.buffer);
    }
    std::ranges::copy_if(task.checks, std::back_inserter(procedure.outline.checks),
                         [&](const auto& check) { return changed.contains(check.buffer); });
    Schedule schedule = scheduler_.schedule(job_, updates);
    std::unordered_set<int> swapped;
    for (const tile::Update& swap : schedule.swaps) swapped.insert(swap.state);
    const std::span next_values = std::span(job_.results).last(updates.size());
    for (size_t i = 0; i < updates.size(); ++i) {
      if (!swapped.contains(updates[i].state)) next_values[i].buffer = updates[i].state;
    }
    std::ranges::copy(job_.results, std::back_inserter(procedure.results));
    add_schedule(procedure, std::move(schedule));
  }

  /// From here on, the weights and what was made of them count as fixed.
  void add_fixed_work(ScheduledProcedure& setup) {
    std::vector<NodeId> wanted;
    for (const Agenda::Task& task : agenda_.routines)
      std::ranges::copy(agenda_.results_of(task), std::back_inserter(wanted));
    const auto is_weight = [&](int buffer) { return buffers_[buffer].role == Role::Weight; };
    job_.results.clear();
    for (const NodeId id : find_fixed_work(graph_, wanted, is_weight)) {
      job_.results.push_back({id, add_buffer({graph_.origins()[definition_of(graph_.origins(), graph_[id].origin)].name,
                                              graph_.type(id), Role::Derived})});
    }
    if (!job_.results.empty()) add_schedule(setup, scheduler_.schedule(job_));
    std::ranges::copy(job_.results, std::back_inserter(setup.results));
    for (auto& [id, given] : job_.given) given.is_fixed = is_weight(given.buffer);
    for (const Job::Result& result : job_.results) job_.given[result.node] = {result.buffer, true};
  }

  void add_schedule(ScheduledProcedure& procedure, Schedule schedule) const {
    std::ranges::move(schedule.steps, std::back_inserter(procedure.steps));
    for (const tile::Update& swap : schedule.swaps) procedure.outline.swaps.push_back({swap.state, swap.spare});
    std::ranges::copy(schedule.decisions, std::back_inserter(procedure.decisions));
    // Decisions come last node first, and a definition's last node is its value.
    std::map<int, plan::Placement> placements;
    for (const Decision& decision : schedule.decisions) {
      using enum plan::Placement::Mode;
      const int origin = definition_of(graph_.origins(), graph_[decision.node].origin);
      const auto mode =
          decision.tensor < 0 ? Virtual : (scheduler_.tensors()[decision.tensor].is_local ? Local : Device);
      if (origin != 0) placements.try_emplace(origin, plan::Placement{origin, mode, std::string(decision.reason)});
    }
    for (auto& [origin, placement] : placements) procedure.outline.placements.push_back(std::move(placement));
  }

  const Agenda& agenda_;
  const Graph& graph_;
  Scheduler scheduler_;
  std::vector<plan::Buffer> buffers_;
  Job job_;  ///< What is given carries over from one task to the next.
  std::unordered_map<int, int> spares_;
};

std::string comment_on(const std::vector<NodeId>& nodes, const Graph& graph) {
  std::set<int> origins;
  for (const NodeId id : nodes) origins.insert(graph[id].origin);
  origins.erase(0);
  std::string text;
  for (const int origin : origins) text += (text.empty() ? "# " : ", ") + label_of(graph.origins(), origin);
  return text.empty() ? text : text + '\n';
}

std::string describe(const tile::Kernel& kernel, const Graph& graph) {
  tile::Kernel head = kernel;
  head.stages.clear();
  std::string text = to_string(head);
  for (const tile::Stage& stage : kernel.stages) text += comment_on(stage.nodes, graph) + to_string(stage);
  return text;
}

std::string describe(const tile::Call& call, const Graph& graph) {
  return comment_on({call.node}, graph) + "call " + to_string(call.op) + "\n";
}

}  // namespace

ScheduledAgenda schedule_agenda(const Agenda& agenda, const ScheduleOptions& options) {
  return AgendaScheduler(agenda, options).run();
}

std::string to_string(const ScheduledAgenda& scheduled, const Graph& graph) {
  std::string text;
  for (const ScheduledProcedure& procedure : scheduled.procedures) {
    if (!procedure.steps.empty()) text += "procedure " + procedure.outline.name + "\n";
    for (size_t index = 0; index < procedure.steps.size(); ++index) {
      text += "# launch " + std::to_string(index) + "\n";
      text += std::visit([&](const auto& step) { return describe(step, graph); }, procedure.steps[index]);
    }
  }
  return text;
}

}  // namespace tjit
