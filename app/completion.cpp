#include <fmt/format.h>

#include "app/backends.hpp"
#include "app/manual.hpp"
#include "app/output.hpp"
#include "backends/cpu/architectures.hpp"
#include "core/library/library.hpp"
#include "core/support/environment.hpp"
#include "core/support/joined.hpp"
#include "core/support/text.hpp"

namespace tjit::app {
namespace {

/// The words that an argument's value may be, between spaces. With none, a shell offers the names of files.
std::string choices_for(const ArgumentHelp& argument) {
  const std::string& name = argument.names.back();
  std::vector<std::string> words;
  if (name == "--backend") {
    for (const std::unique_ptr<Backend>& backend : all_backends()) words.emplace_back(backend->name());
  } else if (name == "--arch") {
    words = cpu::architecture_names();
  } else if (name == "TOPIC") {
    words = joined(joined({"functions", "man"}, command_names()), function_names());
  } else if (!argument.form.empty() && argument.form == lower_case(argument.form)) {
    words = parts_of(argument.form, '|');
  }
  return fmt::to_string(fmt::join(words, " "));
}

std::string operand_choices(const CommandHelp& command) {
  return command.operands.empty() ? "" : choices_for(command.operands.front());
}

std::string escaped(std::string_view text, std::string_view special) {
  std::string result;
  for (const char character : text) {
    if (special.find(character) != std::string_view::npos) result += '\\';
    result += character;
  }
  return result;
}

/// zsh and fish read double quotes alike.
std::string in_quotes(std::string_view text) { return '"' + escaped(text, "\"$\\") + '"'; }

/// Bash makes a word of the `=` in `--flag=value`. Where there are no choices, it offers files.
constexpr std::string_view kBash = R"sh(# shellcheck shell=bash
_tjit() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} flag=${{COMP_WORDS[COMP_CWORD - 1]}} choices=
  [[ $word == = ]] && word=
  [[ $flag == = ]] && flag=${{COMP_WORDS[COMP_CWORD - 2]}}
  if ((COMP_CWORD == 1)); then
    choices='{} --help --version'
  else
    case "${{COMP_WORDS[1]}} $flag $word" in
{}    esac
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}}
complete -o default -F _tjit tjit)sh";

std::string bash_script(const std::vector<CommandHelp>& commands) {
  std::string cases;
  const auto add_case = [&](const std::string& pattern, const std::string& choices) {
    if (!choices.empty()) cases += fmt::format("      {}) choices='{}' ;;\n", pattern, choices);
  };
  for (const CommandHelp& command : commands) {
    std::vector<std::string> names;
    for (const ArgumentHelp& flag : command.flags) {
      names.push_back(flag.names.back());
      add_case(fmt::format("'{} {} '*", command.name, names.back()), choices_for(flag));
    }
    add_case(fmt::format("'{} '*' -'*", command.name), fmt::to_string(fmt::join(names, " ")));
    add_case(fmt::format("'{} '*", command.name), operand_choices(command));
  }
  return fmt::format(kBash, fmt::join(command_names(), " "), cases);
}

/// The last line serves both a file on $fpath and a script that is sourced.
constexpr std::string_view kZsh = R"sh(#compdef tjit
_tjit() {{
  local -a commands=({}
  )
  ((CURRENT == 2)) && {{ _describe command commands; return; }}
  shift words
  ((CURRENT--))
  case $words[1] in{}
  esac
}}
if [[ $funcstack[1] == _tjit ]]; then _tjit "$@"; else compdef _tjit tjit; fi)sh";

std::string zsh_script(const std::vector<CommandHelp>& commands) {
  // A file's name may follow NAME=.
  const auto action = [](const std::string& choices) {
    return choices.empty() ? "{compset -P '*='; _files}" : fmt::format("({})", choices);
  };
  std::string list;
  std::string cases;
  for (const CommandHelp& command : commands) {
    list += "\n    " + in_quotes(command.name + ":" + command.summary);
    cases += fmt::format("\n    {}) _arguments", command.name);
    for (const ArgumentHelp& flag : command.flags) {
      const std::string value = flag.form.empty() ? "" : ":value:" + action(choices_for(flag));
      for (const std::string& name : flag.names) {
        const char* const joiner = !value.empty() && name.starts_with("--") ? "=" : "";
        cases +=
            " \\\n      " + in_quotes(fmt::format("*{}{}[{}]{}", name, joiner, escaped(flag.summary, "[]:"), value));
      }
    }
    if (!command.operands.empty()) cases += " \\\n      " + in_quotes("*:argument:" + action(operand_choices(command)));
    cases += " ;;";
  }
  return fmt::format(kZsh, list, cases);
}

std::string fish_script(const std::vector<CommandHelp>& commands) {
  std::vector<std::string> lines;
  for (const CommandHelp& command : commands) {
    lines.push_back(fmt::format("complete -c tjit -n __fish_use_subcommand -f -a {} -d {}", command.name,
                                in_quotes(command.summary)));
    const std::string start = fmt::format("complete -c tjit -n '__fish_seen_subcommand_from {}'", command.name);
    if (const std::string choices = operand_choices(command); !choices.empty())
      lines.push_back(fmt::format("{} -f -a '{}'", start, choices));
    for (const ArgumentHelp& flag : command.flags) {
      std::string& line = lines.emplace_back(start);
      for (const std::string& name : flag.names)
        line += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
      const std::string choices = choices_for(flag);
      if (!flag.form.empty()) line += choices.empty() ? " -r" : fmt::format(" -x -a '{}'", choices);
      line += " -d " + in_quotes(flag.summary);
    }
  }
  return fmt::to_string(fmt::join(lines, "\n"));
}

}  // namespace

ExitStatus completion_command(const Options& options) {
  const std::string shell = options.topic.empty() ? environment_variable("SHELL", "bash") : options.topic;
  const auto script = shell.ends_with("zsh") ? zsh_script : shell.ends_with("fish") ? fish_script : bash_script;
  print_line(script(describe_commands()));
  return ExitStatus::Success;
}

}  // namespace tjit::app
