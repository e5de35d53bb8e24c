#include "core/plan/describe.hpp"

#include <array>
#include <set>

#include "core/support/overloaded.hpp"

namespace tjit::plan {
namespace {

constexpr std::array kRoles{"input", "weight", "state", "replica", "derived", "output", "spare", "fault", "temporary"};
constexpr std::array kModes{"virtual", "local", "device"};

/// A list with one record for each item, which starts with the item's position.
template <class Item, class Describe>
Tree numbered(const std::vector<Item>& items, Describe fields_of) {
  Tree list = Tree::list();
  for (size_t id = 0; id < items.size(); ++id) {
    Tree::Record fields = fields_of(items[id]);
    fields.emplace(fields.begin(), "id", id);
    list.push(Tree::record(std::move(fields)));
  }
  return list;
}

Tree::Record buffer_fields(const Buffer& buffer) {
  return {{"name", buffer.name}, {"type", to_string(buffer.type)}, {"role", kRoles[static_cast<size_t>(buffer.role)]}};
}

Tree::Record kernel_fields(const Kernel& kernel) {
  return {{"name", kernel.name},
          {"module", kernel.module},
          {"global", Tree::list({kernel.items, 1, 1})},
          {"local", Tree::list({kernel.threads, 1, 1})},
          {"shared_bytes", kernel.scratch_bytes},
          {"operations", kernel.operations},
          {"bytes", kernel.bytes}};
}

const char* kind_of(const Scalar& scalar) {
  if (scalar.dtype == DType::F64) return "double";
  if (is_float(scalar.dtype)) return "float";
  return bytes_of(scalar.dtype) == sizeof(int64_t) ? "size" : "integer";
}

Tree describe_arguments(const Launch& launch) {
  Tree arguments = Tree::list();
  for (const Argument& argument : launch.arguments) {
    Tree entry = Tree::record({{"kind", argument.offset == 0 ? "tensor" : "tensor at an offset"},
                               {"buffer", argument.buffer},
                               {"written", argument.written}});
    if (argument.offset != 0) entry.add("offset", argument.offset);
    arguments.push(std::move(entry));
  }
  if (const auto* call = std::get_if<KernelCall>(&launch.call)) {
    for (const Scalar& scalar : call->scalars) {
      arguments.push(Tree::record({{"kind", kind_of(scalar)}, {"value", to_string(scalar)}}));
    }
  }
  return arguments;
}

Tree::Record launch_fields(const Plan& plan, const Launch& launch) {
  const Overloaded call_field{
      [](const KernelCall& call) { return Tree::Field("kernel", call.kernel); },
      [](const MatmulCall& call) {
        return Tree::Field("matmul", Tree::list({call.batch, call.m, call.n, call.k}));
      },
      [](const AllReduceCall& call) { return Tree::Field("all_reduce", name_of(call.reduction)); },
  };
  std::set<int> definitions;
  for (const int origin : launch.origins) definitions.insert(definition_of(plan.origins, origin));
  Tree nodes = Tree::list();
  for (const int origin : definitions) nodes.push(plan.origins[origin].name);
  return {std::visit(call_field, launch.call),
          {"nodes", std::move(nodes)},
          {"arguments", describe_arguments(launch)},
          {"stream", launch.stream},
          {"waits", Tree::list_of(launch.waits)}};
}

Tree describe_procedure(const Plan& plan, const Procedure& procedure) {
  Tree swaps = Tree::list();
  for (const auto& [state, spare] : procedure.swaps) swaps.push(Tree::record({{"state", state}, {"spare", spare}}));
  Tree placements = Tree::list();
  for (const Placement& placement : procedure.placements) {
    placements.push(Tree::record({{"node", plan.origins[placement.origin].name},
                                  {"mode", kModes[static_cast<size_t>(placement.mode)]},
                                  {"reason", placement.reason}}));
  }
  return Tree::record({
      {"name", procedure.name},
      {"launches", numbered(procedure.launches, [&](const Launch& launch) { return launch_fields(plan, launch); })},
      {"outputs", Tree::list_of(procedure.outputs)},
      {"swaps", std::move(swaps)},
      {"placements", std::move(placements)},
      {"temporary_bytes", procedure.pool_bytes},
  });
}

}  // namespace

Tree describe(const Plan& plan) {
  Tree routines = Tree::list();
  for (const Procedure& routine : plan.routines) routines.push(describe_procedure(plan, routine));
  return Tree::record({{"target", plan.target},
                       {"buffers", numbered(plan.buffers, buffer_fields)},
                       {"kernels", numbered(plan.kernels, kernel_fields)},
                       {"setup", describe_procedure(plan, plan.setup)},
                       {"routines", std::move(routines)}});
}

Tree describe(const Graph& graph) {
  Tree nodes = Tree::list();
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    nodes.push(Tree::record({{"id", id},
                             {"op", to_string(node.op)},
                             {"type", to_string(node.type)},
                             {"operands", Tree::list_of(node.operands)},
                             {"node", graph.origins()[definition_of(graph.origins(), node.origin)].name}}));
  }
  return nodes;
}

}  // namespace tjit::plan
