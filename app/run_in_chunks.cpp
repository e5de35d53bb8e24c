#include <algorithm>

#include "app/monitor.hpp"
#include "app/run.hpp"
#include "app/signals.hpp"
#include "core/runtime/chunk_pipeline.hpp"
#include "core/runtime/cluster.hpp"

namespace tjit::app {
namespace {

/// The whole, with the middle of one axis cut out as far as its summary stays the same.
TensorType type_of_ends(TensorType whole, int axis) {
  if (whole.size() == 0) return whole;
  const int64_t across = whole.size() / whole.shape[axis];
  whole.shape[axis] = std::min(whole.shape[axis], std::max(2 * kShownAtEachEnd + 1, kLargestShownWhole / across + 1));
  return whole;
}

/// Copies whatever part of a slice belongs to the ends.
void keep_ends(Outcome::Streamed& output, int axis, int64_t start, const HostTensor& slice) {
  const TensorType& type = slice.type();
  if (type.size() == 0) return;
  const int64_t length = type.shape[axis];
  const int64_t kept = output.ends.type().shape[axis];
  const int64_t cut = output.whole.type.shape[axis] - kept;
  const int64_t row_bytes = strides_of(type.shape)[axis] * bytes_of(type.dtype);
  const int64_t blocks = type.bytes() / row_bytes / length;
  for (int64_t to = 0; to < kept; ++to) {
    const int64_t from = (to < kept - kShownAtEachEnd ? to : to + cut) - start;
    for (int64_t block = 0; block < blocks && from >= 0 && from < length; ++block) {
      std::copy_n(slice.data() + (block * length + from) * row_bytes, row_bytes,
                  output.ends.mutable_data() + (block * kept + to) * row_bytes);
    }
  }
}

/// The same elements, as a stack of one.
HostTensor with_first_axis(const HostTensor& tensor) {
  TensorType type = tensor.type();
  type.shape.insert(type.shape.begin(), 1);
  return {std::move(type), Memory::of(tensor).data};
}

class ChunkedRun {
 public:
  ChunkedRun(const Options& options, Job& job, Expectations& expectations)
      : options_(options),
        job_(job),
        expectations_(expectations),
        program_(job.graph().program),
        chunking_(*job.graph().chunking),
        whole_slices_(chunking_.total / chunking_.length),
        monitor_(program_, program_.routines.front(), whole_slices_ + (chunking_.last ? 1 : 0), options.log_every) {}

  Outcome run() {
    if (program_.routines.front().until)
      fail("--chunk takes a step for every slice, so it cannot run a routine with 'until'");
    execution_ = &job_.link(program_, whole_slices_);
    prepare_outputs();
    defer_interrupts();
    bool is_complete = stream(program_, whole_slices_, chunking_.length);
    if (is_complete && chunking_.last) {
      link_last();
      is_complete = stream(*chunking_.last, 1, chunking_.total % chunking_.length);
    }
    if (!is_complete) outcome_ = {};
    outcome_.results = execution_->states();
    return std::move(outcome_);
  }

 private:
  void prepare_outputs() {
    std::vector<NamedType> files;
    for (const auto& [name, axis, whole] : chunking_.outputs) {
      outcome_.streamed.push_back({{name, whole}, HostTensor(type_of_ends(whole, axis.value_or(0)))});
      files.push_back({name, whole});
      if (whole.size() == 0) expectations_.compare(name, HostTensor(whole));
    }
    filled_.resize(files.size());
    for (const auto& [name, tensor] : execution_->states()) files.push_back({name, tensor.type()});
    if (!options_.out.empty() && cluster::rank() == 0)
      outcome_.writer = std::make_unique<ResultWriter>(options_.out, files);
  }

  /// A shorter slice has code of its own, which takes over each replica's state.
  void link_last() {
    std::vector<std::vector<NamedTensor>> states;
    for (int replica = 0; replica < options_.load.replicas; ++replica) {
      for (NamedTensor& state : states.emplace_back(execution_->states(replica))) state.tensor = copy_of(state.tensor);
    }
    job_.end_stage("run");
    execution_ = &job_.link(*chunking_.last, 1);
    for (int replica = 0; replica < options_.load.replicas; ++replica)
      execution_->assign_states(replica, states[replica]);
  }

  /// False if it was interrupted.
  bool stream(const Program& program, int64_t steps, int64_t length) {
    LinkedPlan& linked = execution_->linked();
    std::vector<int> buffers;
    std::vector<const Chunking::Input*> sources;
    for (int id = 0; id < std::ssize(linked.plan().buffers); ++id) {
      const plan::Buffer& buffer = linked.plan().buffers[id];
      if (buffer.role != plan::Buffer::Role::Input || !linked.replicas().front().root().owns(id)) continue;
      const auto source =
          std::ranges::find(chunking_.inputs, program.variables[buffer.variable].name, &Chunking::Input::name);
      if (source == chunking_.inputs.end()) continue;
      buffers.push_back(id);
      sources.push_back(&*source);
    }

    ChunkPipeline pipeline(linked, buffers, [this](const std::vector<HostTensor>& outputs) { take(outputs); });
    bool is_interrupted = false;
    for (int64_t step = 0; step < steps && !is_interrupted; ++step) {
      std::vector<HostTensor> slices;
      for (const Chunking::Input* source : sources) slices.push_back(source->read(next_start_, length));
      next_start_ += length;
      pipeline.push(slices);
      is_interrupted = poll_interrupt();
    }
    pipeline.finish();
    execution_->settle();
    return !is_interrupted;
  }

  void take(const std::vector<HostTensor>& outputs) {
    if (monitor_.wants_log(++steps_done_)) monitor_.log(steps_done_, outputs);
    monitor_.advance(steps_done_);
    for (size_t index = 0; index < outputs.size(); ++index) {
      const Chunking::Output& output = chunking_.outputs[index];
      const HostTensor slice = output.axis ? outputs[index] : with_first_axis(outputs[index]);
      const int axis = output.axis.value_or(0);
      const int64_t start = std::exchange(filled_[index], filled_[index] + slice.type().shape[axis]);
      if (outcome_.writer) outcome_.writer->write_slice(index, axis, start, slice);
      expectations_.compare_slice(output.name, output.whole.shape, axis, start, slice);
      keep_ends(outcome_.streamed[index], axis, start, slice);
    }
  }

  const Options& options_;
  Job& job_;
  Expectations& expectations_;
  const Program& program_;
  const Chunking& chunking_;
  int64_t whole_slices_;
  Monitor monitor_;
  Execution* execution_ = nullptr;
  Outcome outcome_;
  int64_t next_start_ = 0;
  int64_t steps_done_ = 0;
  std::vector<int64_t> filled_;  ///< How far each output has got along its axis.
};

}  // namespace

Outcome run_in_chunks(const Options& options, Job& job, Expectations& expectations) {
  return ChunkedRun(options, job, expectations).run();
}

}  // namespace tjit::app
