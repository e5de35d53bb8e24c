#include <algorithm>

#include "app/manual.hpp"
#include "app/options.hpp"
#include "app/output.hpp"
#include "core/library/builtin.hpp"
#include "core/library/library.hpp"
#include "core/support/joined.hpp"
#include "core/support/text.hpp"

namespace tjit::app {
namespace {

std::string entry_for(const library::Builtin& function) {
  std::string text = fmt::format("{}\n    {}", painted(function.signature, Colour::Bold), function.summary);
  if (!function.aliases.empty()) text += fmt::format("\n    Also called {}", listing(parts_of(function.aliases, ' ')));
  return text;
}

std::string every_function() {
  std::string text;
  for (const library::Family& family : library::families()) {
    text += fmt::format("{}{}", text.empty() ? "" : "\n\n", painted(family.title, Colour::Bold));
    for (const library::Builtin& function : family.rows())
      text += fmt::format("\n  {:<44}  {}", function.signature, function.summary);
  }
  return text;
}

std::string help_on(const std::string& topic) {
  if (topic.empty() || std::ranges::count(command_names(), topic) > 0) return usage_of(topic);
  if (topic == "functions") return every_function();
  if (topic == "man") return man_page();

  const std::string name = topic.substr(topic.starts_with("np.") ? 3 : 0);
  if (const library::Builtin* function = library::find_builtin(name)) return entry_for(*function);
  if (library::find_dtype(name)) return fmt::format("{}(x)\n    A dtype. Calling it converts `x` to it", name);
  fail("there is no function or command '{}'{}\n'tjit help functions' lists the functions", topic,
       suggestion(name, joined(function_names(), command_names())));
}

}  // namespace

ExitStatus help_command(const Options& options) {
  print_line(help_on(options.topic));
  return ExitStatus::Success;
}

}  // namespace tjit::app
