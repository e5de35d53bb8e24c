#include <algorithm>

#include "app/job.hpp"
#include "app/output.hpp"

namespace tjit::app {

ExitStatus check_command(const Options& options) {
  Options checking = options;
  checking.load.check_only = true;
  const std::vector<NameInfo> names = load(checking).names;

  if (options.format != "text") {
    Tree list = Tree::list();
    for (const auto& [name, kind, type] : names)
      list.push(Tree::record({{"name", name}, {"kind", kind}, {"type", type}}));
    print_line(render("check", Tree::record({{"file", options.graph}, {"names", std::move(list)}}), options.format));
    return ExitStatus::Success;
  }
  constexpr size_t kWidestColumn = 40;
  size_t width = 0;
  for (const NameInfo& each : names) width = std::clamp(each.name.size(), width, kWidestColumn);
  for (const auto& [name, kind, type] : names) print_line(fmt::format("{:<9}  {:<{}}  {}", kind, name, width, type));
  return ExitStatus::Success;
}

}  // namespace tjit::app
