#include "app/launch_facts.hpp"

#include <algorithm>

#include "core/plan/arrange.hpp"
#include "core/support/format.hpp"
#include "core/support/text.hpp"

namespace tjit::app {

LaunchFacts::LaunchFacts(const plan::Plan& plan, const plan::Procedure& owner, int index)
    : procedure(owner.name), launch(index), arithmetic(owner.launches[index].arithmetic) {
  const plan::Launch& own = owner.launches[index];
  const plan::Kernel work = plan::work_of(plan, own);
  kernel = work.name;
  items = std::holds_alternative<plan::KernelCall>(own.call) ? work.items : 0;
  bytes = static_cast<double>(work.bytes);
  for (const int origin : own.origins)
    nodes.push_back({path_of(plan.origins, origin), plan.origins[origin].line, label_of(plan.origins, origin)});
  for (const plan::Argument& argument : own.arguments) {
    const DType dtype = plan.buffers[argument.buffer].type.dtype;
    if (is_float(dtype) && precision == DType::F32) precision = dtype;
  }
}

std::vector<std::string> LaunchFacts::labels() const {
  std::vector<std::string> all;
  for (const Node& node : nodes) all.push_back(node.label);
  return all;
}

std::string LaunchFacts::brief_nodes(size_t width) const {
  if (nodes.empty()) return "(an index check)";
  std::string text = nodes[0].label;
  for (size_t i = 1; i < nodes.size(); ++i) {
    if (text.size() + nodes[i].label.size() > width) return fmt::format("{} and {} more", text, nodes.size() - i);
    text += ", " + nodes[i].label;
  }
  return text;
}

std::string LaunchFacts::workload() const {
  return fmt::format("{}{} moved, {:.3g} operations", items == 0 ? "" : counted(items, "tile, ", "tiles, "),
                     size_in_words(static_cast<int64_t>(bytes)), arithmetic);
}

double LaunchFacts::intensity() const { return arithmetic / std::max(bytes, 1.0); }

Tree LaunchFacts::describe() const {
  Tree paths = Tree::list();
  Tree lines = Tree::list();
  for (const Node& node : nodes) {
    paths.push(node.path);
    lines.push(node.line);
  }
  const auto whole = [](double amount) { return static_cast<int64_t>(std::min(amount, 1e18)); };
  return Tree::record({{"routine", procedure},
                       {"launch", launch},
                       {"kernel", kernel},
                       {"nodes", std::move(paths)},
                       {"lines", std::move(lines)},
                       {"items", items},
                       {"bytes", whole(bytes)},
                       {"operations", whole(arithmetic)}});
}

}  // namespace tjit::app
