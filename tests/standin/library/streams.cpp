// Streams, events and capture. Work waits in its stream until the host, or other work that is running, needs it done.

#include <chrono>
#include <deque>
#include <vector>

#include "tests/standin/library/graphs.hpp"

namespace standin {
namespace {

/// Shared by the stream that began it and those that have since waited for one of its events.
struct Capture {
  CUgraph handle = nullptr;
  std::shared_ptr<Graph> graph;
  std::vector<CUstream> streams;
  bool is_spoilt = false;
};

/// A place in a capture: the nodes that whatever comes next depends on, directly or not.
struct CapturePoint {
  std::shared_ptr<Capture> capture;
  std::set<size_t> ancestors;
};

struct Stream : Object {
  CUstream handle = nullptr;
  std::deque<Work> pending;
  size_t started = 0;
  CapturePoint capturing;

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
    if (capturing.capture) capturing.capture->is_spoilt = true;
    require(!capturing.capture, "the call is not allowed while the stream captures",
            CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return *this;
  }
};

struct Event : Object {
  std::shared_ptr<Stream> stream;
  size_t position = 0;
  CapturePoint captured;
  bool is_timed = false;
  std::optional<std::chrono::steady_clock::time_point> time;

  /// The real driver counts an event that was never recorded as done, which hides a missing record.
  Stream& recorded_stream() const {
    require(stream != nullptr, "the event was never recorded");
    require(!captured.capture, "the event was recorded in a capture", CUDA_ERROR_CAPTURED_EVENT);
    return *stream;
  }
};

Handles<CUstream, Stream> streams;
Handles<CUevent, Event> events;

void wait_in_capture(Stream& stream, const CapturePoint& point) {
  require(!point.capture->streams.empty(), "the event's capture has ended", CUDA_ERROR_CAPTURED_EVENT);
  if (!stream.capturing.capture) point.capture->streams.push_back(stream.handle);
  require(!stream.capturing.capture || stream.capturing.capture == point.capture, "the wait would merge two captures",
          CUDA_ERROR_STREAM_CAPTURE_MERGE);
  stream.capturing.capture = point.capture;
  stream.capturing.ancestors.insert(point.ancestors.begin(), point.ancestors.end());
}

void begin_capture(CUstream stream, CUgraph graph) {
  const Capture capture{graph, graph != nullptr ? graph_of(graph) : std::make_shared<Graph>(), {stream}};
  require(capture.graph->nodes.empty(), "the stand-in captures only into an empty graph");
  streams.in_context(stream)->outside_capture().capturing = {std::make_shared<Capture>(capture)};
}

}  // namespace

void enqueue(CUstream stream, Work work) {
  const auto target = streams.in_context(stream);
  if (auto& [capture, ancestors] = target->capturing; capture) {
    capture->graph->nodes.push_back({std::move(work), ancestors});
    ancestors.insert(capture->graph->nodes.size() - 1);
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
    if (event->captured.capture) return wait_in_capture(*streams.in_context(stream), event->captured);
    event->recorded_stream();
    streams.in_context(stream)->outside_capture();
    enqueue(stream, [other = event->stream, position = event->position](CUstream) { other->finish(position); });
  });
}

CUresult cuEventCreate(CUevent* event, unsigned int flags) {
  return serve([&] {
    const auto created = std::make_shared<Event>();
    created->is_timed = (flags & CU_EVENT_DISABLE_TIMING) == 0;
    *event = events.add(created);
  });
}

CUresult cuEventDestroy(CUevent event) {
  return serve_release([&] { events.release(event); });
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
  return serve([&] {
    const auto event = events.in_context(handle);
    event->stream = streams.in_context(stream);
    if (event->is_timed) enqueue(stream, [event](CUstream) { event->time = std::chrono::steady_clock::now(); });
    event->position = event->stream->end();
    event->captured = event->stream->capturing;
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent first, CUevent last) {
  return serve([&] {
    const auto time_of = [](CUevent handle) {
      const auto event = events.in_context(handle);
      require(event->is_timed, "the event keeps no time", CUDA_ERROR_INVALID_HANDLE);
      require(event->time.has_value(), "the event has not been reached", CUDA_ERROR_NOT_READY);
      return event->time.value();
    };
    *milliseconds = std::chrono::duration<float, std::milli>(time_of(last) - time_of(first)).count();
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
  return serve([&] { begin_capture(stream, nullptr); });
}

#if CUDA_VERSION >= 13000
CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode* /*dependencies*/,
                                     const CUgraphEdgeData* /*edges*/, size_t count, CUstreamCaptureMode /*mode*/) {
  return serve([&] {
    require(graph != nullptr && count == 0, "the stand-in needs a graph, and takes no dependencies");
    begin_capture(stream, graph);
  });
}
#endif

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return serve([&] {
    const auto [capture, ancestors] = streams.in_context(handle)->capturing;
    require(capture != nullptr, "the stream is not capturing", CUDA_ERROR_ILLEGAL_STATE);
    require(capture->streams.front() == handle, "another stream began the capture",
            CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    for (CUstream member : std::exchange(capture->streams, {})) streams.at(member)->capturing = {};
    require(!capture->is_spoilt, "a forbidden call spoilt the capture", CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    require(ancestors.size() == capture->graph->nodes.size(), "a branch was not joined",
            CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
    *graph = capture->handle != nullptr ? capture->handle : add_graph(capture->graph);
  });
}
