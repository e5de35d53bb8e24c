#include "core/runtime/linked_plan.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "core/plan/arrange.hpp"
#include "core/runtime/cluster.hpp"
#include "core/support/math.hpp"
#include "core/support/sanitizer.hpp"
#include "core/support/source.hpp"

namespace tjit {
namespace {

using Role = plan::Buffer::Role;

plan::Plan arranged(plan::Plan plan, int streams) {
  plan::assign_streams(plan, streams);
  plan::place_temporaries(plan);
  return plan;
}

int64_t bytes_on_device(const Layout& layout, int64_t replicas) {
  return layout.weights.bytes + layout.setup.bytes + (layout.state.bytes + layout.temporaries.bytes) * replicas;
}

Layout choose_layout(const plan::Plan& plan, const Device& device, const LinkOptions& options) {
  const bool borrows = device.properties().is_host && !options.guarded && !options.managed;
  if (borrows && options.long_run && !options.chunked) {
    Layout copying(plan, {.borrows = true});
    // Twice over, as the files' pages want room too.
    if (device.has_free(2 * bytes_on_device(copying, options.replicas))) return copying;
  }
  return {plan, {.borrows = borrows, .borrows_for_steps = borrows, .guarded = options.guarded}};
}

std::vector<bool> movable_buffers(const plan::Plan& plan, bool chunked) {
  std::vector<bool> movable;
  for (const plan::Buffer& buffer : plan.buffers) {
    movable.push_back(chunked && (buffer.role == Role::Input || buffer.role == Role::Output));
  }
  for (const plan::Procedure& routine : plan.routines) {
    for (const auto& [state, spare] : routine.swaps) movable[state] = movable[spare] = true;
  }
  return movable;
}

bool is_loaded(const plan::Buffer& buffer) {
  return buffer.variable >= 0 && buffer.role != Role::Replica && !buffer.initialised;
}

int skipped_count_of(const plan::Procedure& gated) { return gated.gate.value().arguments.back().buffer; }

[[noreturn]] void report_fault(std::string_view source, const Origin& origin, int64_t index,
                               const std::string& complaint) {
  const std::string message = fmt::format("in '{}', index {} {}", origin.name, index, complaint);
  if (origin.line == 0 || source.empty()) fail("{}", message);
  const SourceFile file(origin.file, std::string(source));
  const uint32_t offset = file.offset_of({origin.line, origin.column});
  throw SourceError(file, {offset, offset}, message);
}

}  // namespace

LinkedPlan::LinkedPlan(plan::Plan plan, std::deque<Device>& devices, const LinkOptions& options, const Loader& load)
    : plan_(arranged(std::move(plan), options.streams)),
      options_(options),
      layout_(choose_layout(plan_, devices.front(), options)),
      timeline_(devices.front().timeline()) {
  const std::vector<bool> movable = movable_buffers(plan_, options.chunked);
  plan::for_each_procedure(plan_, [&](const plan::Procedure& procedure) {
    timetables_.emplace_back(plan_, procedure, movable);
    for (const plan::Procedure::Check& check : procedure.checks) checks_.push_back(&check);
  });
  for (int routine = 0; routine < std::ssize(plan_.routines); ++routine) {
    const plan::Procedure& procedure = plan_.routines[routine];
    // Other replicas would have to be told.
    if (!procedure.gate || options.replicas * cluster::size() > 1) continue;
    Timetable timetable(plan_, procedure, movable);
    if (timetable.add_gate(*procedure.gate)) gated_timetables_.emplace(routine, std::move(timetable));
  }

  create_roots(devices, load);
  create_replicas(devices.front());
  load_shared(load);
  load_state(load);
  run_setup();
}

void LinkedPlan::create_roots(std::deque<Device>& devices, const Loader& load) {
  const int used = std::min(options_.replicas, static_cast<int>(devices.size()));
  for (int index = 0; index < used; ++index) {
    Device& device = devices[index];
    const int64_t bytes = bytes_on_device(layout_, ceil_div(options_.replicas - index, used));
    device.require_room(bytes, layout_.borrowed_bytes);
    roots_.push_back({device.load(plan_), DeviceContext(plan_, device, "root")});
    if (layout_.borrowed.empty()) continue;
    for (const int buffer : layout_.borrowed)
      roots_.back().context.add_borrowed(buffer, load(plan_.buffers[buffer].variable));
    // What could not be mapped has taken memory too.
    device.require_room(bytes);
  }
}

void LinkedPlan::create_replicas(Device& first) {
  merge_buffer_.emplace(plan_, first, options_.replicas * cluster::size());

  int streams = 1;
  for (const Timetable& timetable : timetables_) streams = std::max(streams, timetable.streams);
  const int threads = options_.threads > 0 ? options_.threads : first.properties().processors;
  for (int index = 0; index < options_.replicas; ++index) {
    Root& root = roots_[index % roots_.size()];
    // The first replica is queued last, so it can take the host's own thread.
    const driver::QueueOptions queue{.overlaps = index > 0 || streams > 1 || options_.chunked,
                                     .threads = std::max(1, threads / (options_.replicas * streams))};
    replicas_.emplace_back(plan_, root.context, *root.code, cluster::rank() * options_.replicas + index, streams,
                           queue);
  }
}

Memory LinkedPlan::add_pool(DeviceContext& context, Stream& stream, const PoolLayout& layout) const {
  Memory pool = context.add_pool(layout, options_.managed ? driver::MemoryKind::Managed : driver::MemoryKind::Device);
  if (options_.guarded) context.poison(stream, layout, pool);
  if (kIsSanitized && context.device().properties().is_host) context.fence(stream, layout, pool);
  return pool;
}

void LinkedPlan::load_shared(const Loader& load) {
  const DeviceContext& origin = roots_.front().context;
  for (size_t index = 0; index < roots_.size(); ++index) {
    DeviceContext& root = roots_[index].context;
    Stream& stream = first_on(index).stream();

    for (const PoolLayout* layout : {&layout_.weights, &layout_.setup}) {
      const Memory pool = add_pool(root, stream, *layout);
      if (options_.managed) stream.attach(pool, driver::Attachment::Host);
      for (const auto& [buffer, offset] : layout->entries) {
        const plan::Buffer& about = plan_.buffers[buffer];
        if (!is_loaded(about) || about.type.size() == 0) continue;
        // Waiting here also lets go of the previous tensor, so that the host holds one at a time.
        stream.synchronize();
        if (options_.managed) {
          std::memcpy(root.memory(buffer).data.get(), load(about.variable).data(), about.type.bytes());
        } else if (index > 0 && origin.device().can_copy_to(root.device())) {
          stream.copy(root.memory(buffer), origin.memory(buffer));
        } else {
          first_on(index).write(buffer, load(about.variable));
        }
      }
      if (options_.managed) stream.attach(pool, driver::Attachment::Global);
    }
    stream.synchronize();
  }
}

void LinkedPlan::load_state(const Loader& load) {
  const bool has_one_stream = options_.replicas == 1 && options_.streams == 1 && !options_.chunked;
  for (Replica& replica : replicas_) {
    for (const PoolLayout* layout : {&layout_.state, &layout_.temporaries}) {
      const Memory pool = add_pool(replica.context(), replica.stream(), *layout);
      if (options_.managed && has_one_stream) replica.stream().attach(pool, driver::Attachment::Stream);
    }
  }
  for (const auto& [buffer, offset] : layout_.state.entries) {
    const plan::Buffer& about = plan_.buffers[buffer];
    const HostTensor value = is_loaded(about) ? load(about.variable) : HostTensor();
    for (Replica& replica : replicas_) {
      const Memory& memory = replica.context().memory(buffer);
      if (about.role == Role::Fault || about.role == Role::Replica) replica.stream().fill(memory, {DType::U32, 0});
      if (about.role == Role::Replica) {
        replica.stream().fill(memory.slice(0, sizeof(uint32_t)), Scalar::from_int(DType::U32, replica.number()));
      }
      if (is_loaded(about)) replica.write(buffer, value);
    }
    if (is_loaded(about)) synchronize();
  }
}

void LinkedPlan::run_setup() {
  // Unless it varies, one replica on each device runs it and the others copy the state that it made.
  const size_t runners = layout_.setup_varies ? replicas_.size() : roots_.size();
  queue(0, static_cast<int>(runners));
  wait();
  for (size_t index = runners; index < replicas_.size(); ++index) {
    Replica& replica = replicas_[index];
    const DeviceContext& source = first_on(index % roots_.size()).context();
    for (const auto& [buffer, offset] : layout_.state.entries) {
      if (!plan_.buffers[buffer].initialised) continue;
      replica.stream().copy(replica.context().memory(buffer), source.memory(buffer));
    }
  }
  synchronize();
  for (Root& root : roots_) {
    for (const int buffer : layout_.setup_only) root.context.release(buffer);
  }
}

Stream& LinkedPlan::add_stream(Device& device, std::string name, const driver::QueueOptions& options) {
  return further_streams_.emplace_back(device, std::move(name), options);
}

const Timetable& LinkedPlan::timetable_by_launch(const plan::Procedure& procedure) {
  if (!timetables_by_launch_.contains(&procedure))
    timetables_by_launch_.try_emplace(&procedure, plan_, procedure, movable_buffers(plan_, options_.chunked), true);
  return timetables_by_launch_.at(&procedure);
}

void LinkedPlan::show_watcher(int procedure, int done, int replicas) {
  if (!options_.watcher) return;
  synchronize();
  for (int index = 0; index < replicas; ++index) options_.watcher(replicas_[index], procedure, done);
}

void LinkedPlan::queue(int number, int replicas) {
  const plan::Procedure& procedure = number == 0 ? plan_.setup : plan_.routines[number - 1];
  const bool is_timed = timeline_ != nullptr && timeline_->times_next_step(procedure);
  const Timetable& timetable = is_timed || options_.watcher ? timetable_by_launch(procedure) : timetables_[number];
  const auto for_each_replica = [&](auto action) {
    for (int index = replicas - 1; index >= 0; --index) action(replicas_[index]);
  };
  for_each_replica([&](Replica& replica) { replica.begin_step(timetable); });
  show_watcher(number, 0, replicas);
  for (int index = 0; index < std::ssize(timetable.segments); ++index) {
    const Timetable::Segment& segment = timetable.segments[index];
    const auto queue_timed = [&](Replica& replica, auto work) {
      if (!is_timed) return work();
      Stream& stream = replica.stream(segment.stream);
      std::shared_ptr<driver::Stamp> begin = stream.begin_span();
      work();
      stream.end_span(std::move(begin), {&procedure, index});
    };
    for_each_replica([&](Replica& replica) {
      replica.enter(segment);
      if (segment.all_reduce == nullptr) queue_timed(replica, [&] { replica.replay(timetable, index); });
    });
    if (segment.all_reduce != nullptr)
      queue_timed(replicas_.front(), [&] { merge_buffer_->all_reduce(*segment.all_reduce, replicas_); });
    for_each_replica([&](Replica& replica) { replica.leave(timetable, index); });
    show_watcher(number, index + 1, replicas);
  }
  for_each_replica([&](Replica& replica) { replica.end_step(timetable, procedure); });
}

void LinkedPlan::step(int routine) { queue(routine + 1, options_.replicas); }

bool LinkedPlan::has_gate(int routine) const { return gated_timetables_.contains(routine) && !is_watched(); }

void LinkedPlan::step_unless_ended(int routine) {
  const plan::Procedure& procedure = plan_.routines[routine];
  const Timetable& timetable = gated_timetables_.at(routine);
  Replica& replica = replicas_.front();
  if (std::exchange(maybe_skipped_, &procedure) == nullptr)
    replica.stream().fill(replica.context().memory(skipped_count_of(procedure)), {DType::U32, 0});
  replica.begin_step(timetable);
  replica.replay(timetable, 0);
  replica.end_step(timetable, procedure);
}

bool LinkedPlan::take_back_skipped_steps() {
  const plan::Procedure* procedure = std::exchange(maybe_skipped_, nullptr);
  if (procedure == nullptr) return false;
  Replica& replica = replicas_.front();
  const int64_t skipped = replica.read(std::array{skipped_count_of(*procedure)}).front().at(0).as_int();
  if (skipped % 2 == 1) {
    for (const auto& [state, spare] : procedure->swaps) replica.context().exchange(state, spare);
  }
  return skipped > 0;
}

void LinkedPlan::synchronize() {
  for (Replica& replica : replicas_) replica.synchronize();
  for (Stream& stream : further_streams_) stream.synchronize();
}

void LinkedPlan::wait() {
  synchronize();
  std::vector<int> words;
  for (const plan::Procedure::Check* check : checks_) words.push_back(check->buffer);
  for (Replica& replica : replicas_) {
    if (options_.guarded) {
      replica.root().check_guards(replica.stream());
      replica.context().check_guards(replica.stream());
    }
    const std::vector<HostTensor> faults = replica.read(words);
    for (size_t i = 0; i < faults.size(); ++i) {
      const int64_t index = faults[i].at(0).as_int();
      if (index != 0) report_fault(options_.source, plan_.origins[checks_[i]->origin], index, checks_[i]->complaint);
    }
  }
}

Tree LinkedPlan::describe() {
  Tree contexts = Tree::list();
  for (Root& root : roots_) {
    Tree children = Tree::list();
    for (Replica& replica : replicas_) {
      if (&replica.root() == &root.context) children.push(replica.context().describe());
    }
    contexts.push(root.context.describe().add("children", std::move(children)));
  }
  Tree streams = Tree::list();
  int id = 0;
  const auto list = [&](Stream& stream) { streams.push(stream.describe(id++)); };
  for (Replica& replica : replicas_) std::ranges::for_each(replica.streams(), list);
  std::ranges::for_each(further_streams_, list);
  return Tree::record({{"contexts", std::move(contexts)},
                       {"merge_buffer", merge_buffer_->describe()},
                       {"streams", std::move(streams)}});
}

}  // namespace tjit
