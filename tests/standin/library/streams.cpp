// Streams, events and graphs. Work waits in its stream until the host, or other work that is running, needs it done.

#include <deque>
#include <vector>

#include "tests/standin/library/machine.hpp"

namespace standin {
namespace {

struct Stream : Object {
  CUstream handle = nullptr;
  std::deque<Work> pending;
  size_t started = 0;
  std::optional<std::vector<Work>> capture;
  bool is_capture_spoilt = false;

  size_t end() const { return started + pending.size(); }

  /// After a fault the rest of the work is dropped.
  void run_until(size_t position) {
    while (started < position) {
      const Work work = std::move(pending.front());
      pending.pop_front();
      ++started;
      try {
        if (!device().fault) work(handle);
      } catch (const Refusal& refusal) {
        device().fault = refusal;
      }
    }
  }

  void finish(size_t position) {
    run_until(position);
    if (device().fault) throw Refusal(*device().fault);
  }

  /// Says "not yet" whenever it may, but makes progress, so that a polling loop ends.
  void poll(size_t position) {
    if (started >= position) return;
    run_until(started + 1);
    throw Refusal{CUDA_ERROR_NOT_READY, "the work is not done"};
  }

  Stream& outside_capture() {
    is_capture_spoilt = capture.has_value();
    require(!capture, "the call is not allowed while the stream captures", CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return *this;
  }
};

struct Event : Object {
  std::shared_ptr<Stream> stream;
  size_t position = 0;

  /// The real driver counts an event that was never recorded as done, which hides a missing record.
  Stream& recorded_stream() const {
    require(stream != nullptr, "the event was never recorded");
    return *stream;
  }
};

struct Graph : Object {
  explicit Graph(std::vector<Work> work) : nodes(std::move(work)) {}
  std::vector<Work> nodes;
};

Handles<CUstream, Stream> streams;
Handles<CUevent, Event> events;
Handles<CUgraph, Graph> graphs;
Handles<CUgraphExec, Graph> executables;

}  // namespace

void enqueue(CUstream stream, Work work) {
  const auto target = streams.in_context(stream);
  if (target->capture) {
    target->capture->push_back(std::move(work));
  } else {
    target->pending.push_back(std::move(work));
  }
}

}  // namespace standin

using namespace standin;

CUresult cuStreamCreateWithPriority(CUstream* handle, unsigned int flags, int /*priority*/) {
  return serve([&] {
    require(flags == CU_STREAM_NON_BLOCKING, "the stand-in has only non-blocking streams");
    const auto stream = std::make_shared<Stream>();
    *handle = stream->handle = streams.add(stream);
  });
}

CUresult cuStreamDestroy(CUstream handle) {
  return serve_release([&] {
    const auto stream = streams.at(handle);
    if (!stream->device().fault) stream->outside_capture().finish(stream->end());
    streams.release(handle);
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return serve([&] {
    Stream& stream = streams.in_context(handle)->outside_capture();
    stream.finish(stream.end());
  });
}

CUresult cuStreamQuery(CUstream handle) {
  return serve([&] {
    Stream& stream = streams.in_context(handle)->outside_capture();
    stream.poll(stream.end());
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent handle, unsigned int /*flags*/) {
  return serve([&] {
    const auto event = events.at(handle);
    event->recorded_stream();
    streams.in_context(stream)->outside_capture();
    enqueue(stream, [other = event->stream, position = event->position](CUstream) { other->finish(position); });
  });
}

CUresult cuEventCreate(CUevent* event, unsigned int /*flags*/) {
  return serve([&] { *event = events.add(std::make_shared<Event>()); });
}

CUresult cuEventDestroy(CUevent event) {
  return serve_release([&] { events.release(event); });
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
  return serve([&] {
    const auto event = events.in_context(handle);
    event->stream = streams.in_context(stream);
    event->position = event->stream->outside_capture().end();
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return serve([&] {
    const auto event = events.in_context(handle);
    event->recorded_stream().finish(event->position);
  });
}

CUresult cuEventQuery(CUevent handle) {
  return serve([&] {
    const auto event = events.in_context(handle);
    event->recorded_stream().poll(event->position);
  });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  return serve([&] { streams.in_context(stream)->outside_capture().capture.emplace(); });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return serve([&] {
    const auto stream = streams.in_context(handle);
    require(stream->capture.has_value(), "the stream is not capturing", CUDA_ERROR_ILLEGAL_STATE);
    std::vector<Work> nodes = *std::exchange(stream->capture, std::nullopt);
    require(!stream->is_capture_spoilt, "a forbidden call spoilt the capture", CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    *graph = graphs.add(std::make_shared<Graph>(std::move(nodes)));
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return serve_release([&] { graphs.release(graph); });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  return serve([&] { *executable = executables.add(std::make_shared<Graph>(graphs.in_context(graph)->nodes)); });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return serve_release([&] { executables.release(executable); });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return serve([&] {
    for (const Work& node : executables.in_context(executable)->nodes) enqueue(stream, node);
  });
}
