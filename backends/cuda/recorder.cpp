#include "backends/cuda/recorder.hpp"

#include "core/support/error.hpp"

namespace tjit::cuda {
namespace {

constexpr int kBranches = 4;
constexpr std::string_view kBuild = "build a CUDA graph";

}  // namespace

Owned<CUgraphExec> Recorder::record(const Code& code, std::span<const driver::BoundLaunch> launches) {
  const Api& cu = context_.enter();
  const bool has_gate = launches.front().is_gate;
  const std::function<void()> queue = prepare(code, launches.subspan(has_gate ? 1 : 0));
  const Owned<CUgraph> graph =
      has_gate ? gated_graph(code, launches.front(), queue) : context_.own(capture(nullptr, queue), cu.cuGraphDestroy);
  CUgraphExec executable = nullptr;
  check(cu.cuGraphInstantiateWithFlags(&executable, graph.get(), 0), kBuild);
  return context_.own(executable, cu.cuGraphExecDestroy);
}

Recorder::Branch& Recorder::branch(int number) {
  while (std::ssize(branches_) <= number) branches_.push_back({context_.create_stream(urgent_)});
  return branches_[number];
}

/// Does now whatever a capture forbids, such as allocating, and gives the call that queues the launch.
std::function<void()> Recorder::prepare(const Code& code, const driver::BoundLaunch& bound, const Place& place) {
  Branch& own = branch(place.branch);
  if (std::holds_alternative<plan::KernelCall>(bound.launch->call)) {
    const bool only_follows = place.follows && place.waits.empty();
    return [&own, only_follows, kernel = KernelLaunch(code, bound)] { kernel.queue(own.stream.get(), only_follows); };
  }
  if (!own.matmul) own.matmul.emplace(context_, own.stream.get());
  return own.matmul->prepare(std::get<plan::MatmulCall>(bound.launch->call), bound.arguments);
}

std::function<void()> Recorder::prepare(const Code& code, std::span<const driver::BoundLaunch> launches) {
  const std::vector<Place> places = place_on_branches(launches, kBranches);
  std::vector<std::function<void()>> calls;
  calls.reserve(launches.size());
  for (size_t index = 0; index < launches.size(); ++index)
    calls.push_back(prepare(code, launches[index], places[index]));
  return [this, places, calls] { queue_on_branches(places, calls); };
}

void Recorder::queue_on_branches(std::span<const Place> places, std::span<const std::function<void()>> calls) {
  const auto mark = [&](int number) { return context_.record_event(branch(number).stream.get()); };
  const auto wait = [&](int number, const Owned<CUevent>& event) {
    check(api().cuStreamWaitEvent(branch(number).stream.get(), event.get(), 0), kBuild);
  };
  const Owned<CUevent> start = mark(0);
  std::vector<Owned<CUevent>> ends(places.size());
  std::vector<int> forked;
  for (size_t index = 0; index < places.size(); ++index) {
    const Place& place = places[index];
    if (place.branch != 0 && !place.follows) {
      wait(place.branch, start);
      forked.push_back(place.branch);
    }
    for (const int earlier : place.waits) wait(place.branch, ends[earlier]);
    calls[index]();
    if (place.is_awaited) ends[index] = mark(place.branch);
  }
  for (const int number : forked) wait(0, ends.emplace_back(mark(number)));
}

/// The mode is relaxed because cuBLASLt has not run yet, and may set itself up in its first call.
CUgraph Recorder::capture(CUgraph graph, const std::function<void()>& queue) {
  const Api& cu = api();
  CUstream stream = branch(0).stream.get();
  const bool is_new = graph == nullptr;
  if (is_new) check(cu.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED), kBuild);
#if TJIT_HAS_DEVICE_CONTROL
  if (!is_new)
    check(cu.cuStreamBeginCaptureToGraph(stream, graph, nullptr, nullptr, 0, CU_STREAM_CAPTURE_MODE_RELAXED), kBuild);
#endif
  try {
    queue();
  } catch (...) {
    if (cu.cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS && is_new) cu.cuGraphDestroy(graph);
    throw;
  }
  check(cu.cuStreamEndCapture(stream, &graph), kBuild);
  return graph;
}

#if TJIT_HAS_DEVICE_CONTROL
/// Two nodes: the gate, which sets a condition, and the rest, which run if it holds.
Owned<CUgraph> Recorder::gated_graph(const Code& code, const driver::BoundLaunch& gate,
                                     const std::function<void()>& queue) {
  const Api& cu = api();
  CUgraph graph = nullptr;
  check(cu.cuGraphCreate(&graph, 0), kBuild);
  Owned<CUgraph> owner = context_.own(graph, cu.cuGraphDestroy);
  CUgraphConditionalHandle condition = 0;
  check(cu.cuGraphConditionalHandleCreate(&condition, graph, context_.handle(), 0, 0), kBuild);

  KernelLaunch kernel(code, gate);
  kernel.add_argument(condition);
  capture(graph, [&] { kernel.queue(branch(0).stream.get(), false); });
  CUgraphNode gate_node = nullptr;
  size_t nodes = 1;
  check(cu.cuGraphGetNodes(graph, &gate_node, &nodes), kBuild);

  CUgraphNodeParams rest{.type = CU_GRAPH_NODE_TYPE_CONDITIONAL};
  rest.conditional.handle = condition;
  rest.conditional.type = CU_GRAPH_COND_TYPE_IF;
  rest.conditional.size = 1;
  rest.conditional.ctx = context_.handle();
  CUgraphNode rest_node = nullptr;
  check(cu.cuGraphAddNode(&rest_node, graph, &gate_node, nullptr, 1, &rest), kBuild);
  capture(rest.conditional.phGraph_out[0], queue);
  return owner;
}
#else
Owned<CUgraph> Recorder::gated_graph(const Code&, const driver::BoundLaunch&, const std::function<void()>&) {
  unavailable("this code was compiled by a tjit that was built for CUDA 13 or later; compile it again");
}
#endif

}  // namespace tjit::cuda
