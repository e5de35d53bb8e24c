// Graphs. Their nodes run as far out of order as their edges allow.

#include "tests/standin/library/graphs.hpp"

#include <algorithm>
#include <deque>

namespace standin {
namespace {

struct OwnedGraph : Object {
  std::shared_ptr<Graph> graph;
};

struct Executable : Object {
  std::vector<Work> nodes;
};

Handles<CUgraph, OwnedGraph> graphs;
Handles<CUgraphExec, Executable> executables;

/// A conditional node. Its condition's handle is the address of `value`, which kernels set.
struct Condition {
  static constexpr unsigned kUnset = 0xffffffff;
  unsigned value = kUnset;
  std::shared_ptr<Graph> body = std::make_shared<Graph>();
  CUgraph body_handle = reinterpret_cast<CUgraph>(this);
};
std::deque<Condition> conditions;

/// Always the latest node that is ready.
std::vector<Work> in_contrary_order(const Graph& graph) {
  std::vector<size_t> awaited;
  awaited.reserve(graph.nodes.size());
  for (const Graph::Node& node : graph.nodes) awaited.push_back(node.ancestors.size());
  std::vector<Work> order;
  while (order.size() < graph.nodes.size()) {
    const size_t next = awaited.rend() - std::find(awaited.rbegin(), awaited.rend(), 0) - 1;
    order.push_back(graph.nodes[next].work);
    awaited[next] = SIZE_MAX;
    for (size_t later = next + 1; later < awaited.size(); ++later)
      awaited[later] -= graph.nodes[later].ancestors.count(next);
  }
  return order;
}

}  // namespace

CUgraph add_graph(std::shared_ptr<Graph> graph) {
  const auto owned = std::make_shared<OwnedGraph>();
  owned->graph = std::move(graph);
  return graphs.add(owned);
}

std::shared_ptr<Graph> graph_of(CUgraph handle) {
  const auto condition = std::ranges::find(conditions, handle, &Condition::body_handle);
  return condition != conditions.end() ? condition->body : graphs.in_context(handle)->graph;
}

}  // namespace standin

using namespace standin;

CUresult cuGraphDestroy(CUgraph graph) {
  return serve_release([&] { graphs.release(graph); });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* handle, CUgraph graph, unsigned long long /*flags*/) {
  return serve([&] {
    std::vector<Work> nodes = in_contrary_order(*graphs.in_context(graph)->graph);
    const auto executable = std::make_shared<Executable>();
    executable->nodes = std::move(nodes);
    *handle = executables.add(executable);
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return serve_release([&] { executables.release(executable); });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return serve([&] {
    for (const Work& node : executables.in_context(executable)->nodes) enqueue(stream, node);
  });
}

#if CUDA_VERSION >= 13000
CUresult cuGraphCreate(CUgraph* graph, unsigned int /*flags*/) {
  return serve([&] { *graph = add_graph(std::make_shared<Graph>()); });
}

/// A node's handle is its number, from 1.
CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return serve([&] {
    require(*count == graph_of(graph)->nodes.size(), "the stand-in gives only all the nodes");
    for (size_t i = 0; i < *count; ++i) nodes[i] = reinterpret_cast<CUgraphNode>(i + 1);
  });
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle* handle, CUgraph graph, CUcontext context,
                                        unsigned int /*default_value*/, unsigned int flags) {
  return serve([&] {
    graph_of(graph);
    require(&device_of(context) == &current_device() && flags == 0, "the condition has another context, or a default");
    *handle = reinterpret_cast<CUgraphConditionalHandle>(&conditions.emplace_back().value);
  });
}

CUresult cuGraphAddNode(CUgraphNode* handle, CUgraph graph, const CUgraphNode* dependencies,
                        const CUgraphEdgeData* /*edges*/, size_t count, CUgraphNodeParams* parameters) {
  return serve([&] {
    CUDA_CONDITIONAL_NODE_PARAMS& wanted = parameters->conditional;
    require(
        parameters->type == CU_GRAPH_NODE_TYPE_CONDITIONAL && wanted.type == CU_GRAPH_COND_TYPE_IF && wanted.size == 1,
        "the stand-in adds only an IF with no ELSE");
    require(&device_of(wanted.ctx) == &current_device(), "the node has another context");
    const auto found = std::ranges::find(conditions, wanted.handle, [](const Condition& each) {
      return reinterpret_cast<CUgraphConditionalHandle>(&each.value);
    });
    require(found != conditions.end(), "there is no such condition");
    wanted.phGraph_out = &found->body_handle;

    Graph::Node node{[&condition = *found](CUstream stream) {
      const unsigned value = std::exchange(condition.value, Condition::kUnset);
      require(value != Condition::kUnset, "no kernel set the condition", CUDA_ERROR_LAUNCH_FAILED);
      if (value == 0) return;
      for (const Work& work : in_contrary_order(*condition.body)) work(stream);
    }};
    std::vector<Graph::Node>& nodes = graph_of(graph)->nodes;
    for (size_t i = 0; i < count; ++i) node.ancestors.insert(reinterpret_cast<size_t>(dependencies[i]) - 1);
    nodes.push_back(std::move(node));
    *handle = reinterpret_cast<CUgraphNode>(nodes.size());
  });
}
#endif
