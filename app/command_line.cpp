#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <array>

#include "app/manual.hpp"
#include "app/options.hpp"
#include "app/output.hpp"
#include "core/support/joined.hpp"
#include "core/support/text.hpp"

namespace tjit::app {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kMostStreams = 64;

/// Shows a flag with the form of its value, and leaves the rest to its description.
class PlainFormatter final : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_option_text().empty() ? "" : " " + option->get_option_text();
  }
  std::string make_option_name(const CLI::Option* option, bool is_positional) const override {
    return option->check_lname("debug") ? "--debug[=FILE]" : Formatter::make_option_name(option, is_positional);
  }
};

/// Adds groups of flags to one command.
class Flags {
 public:
  Flags(CLI::App& command, Options& options) : command_(command), options_(options) {}

  Flags& graph() {
    command_.add_option("GRAPH", options_.graph, "A graph file, an .onnx model, a folder from 'tjit compile', or -")
        ->required();
    group_ = "The graph";
    LoadOptions& load = options_.load;
    repeated("-i,--input", load.inputs, "NAME=FILE",
             "A value from a file; or NAME=NUMBER; or a FILE or folder of many. FILE may be -");
    repeated("--set", load.settings, "NAME=NUMBER", "A param or a dimension");
    repeated("--output", load.outputs, "NAME", "Compute this name in place of the outputs");
    repeated("--routine", load.routines, "NAME[:STEPS]", "Run this routine; repeat it to run several in order");
    count("--steps", load.steps, "Steps of each routine", 0);
    count("--replicas", load.replicas, "Data-parallel copies of the graph", 1, kMostReplicas)
        ->each([&named = options_.names_replicas](const std::string&) { named = true; });
    command_.add_flag("--random", load.random, "Seeded values for whatever has a type and no source")->group(group_);
    return *this;
  }

  Flags& model() {
    command_.add_option("MODEL", options_.graph, "An ONNX file")->required();
    return *this;
  }

  Flags& files() {
    command_.add_option("FILE", options_.files, "An .npy, .npz or .safetensors file, a folder of .npy files, or -")
        ->required();
    group_ = "Results";
    repeated("--key", options_.keys, "NAME", "Only this tensor, with its values");
    return *this;
  }

  Flags& topic(const std::string& name, const std::string& help, const std::vector<std::string>& choices = {}) {
    CLI::Option* const option = command_.add_option(name, options_.topic, help);
    if (!choices.empty()) option->check(CLI::IsMember(choices))->option_text(fmt::to_string(fmt::join(choices, "|")));
    return *this;
  }

  Flags& clearing() {
    command_.add_flag_callback(
        "--clear", [&topic = options_.topic] { topic = "clear"; }, "The same as 'clear'");
    return topic("ACTION", "Remove every entry", {"clear"});
  }

  Flags& measuring() {
    group_ = "Running";
    command_.add_flag("--measure", options_.measure, "Also measure bandwidth and peak rate")->group(group_);
    repeated("--backend", options_.backends, "NAME", "Only this backend's devices");
    threads();
    return *this;
  }

  Flags& code() {
    group_ = "Compiling";
    repeated("--backend", options_.backends, "NAME", "cuda, omp or sync; by default cuda if a GPU works, else omp");
    count("--device", options_.device, "The backend's device", 0, INT_MAX);
    value("--arch", options_.architecture, "NAME", "avx512bf16, avx512, avx2, sse2, neon, or a GPU's such as sm_90");
    count("--opt", options_.optimisation, "0 for one plain kernel for each primitive", 0, 1);
    choice("--precision", options_.precision, {"f32", "tf32"}, "Whether f32 products on a GPU may use TF32");
    command_.add_flag("--debug{-}", options_.debug, "Describe the whole run on standard error, or in FILE")
        ->group(group_);
    return *this;
  }

  Flags& machine() {
    group_ = "Running";
    threads();
    count("--streams", options_.streams, "Queues for each replica, or 'auto'", 0, kMostStreams)
        ->transform([](const std::string& text) { return text == "auto" ? "0" : text; });
    command_
        .add_option_function<std::string>(
            "--memory-limit",
            [&limit = options_.memory_limit](const std::string& text) { limit = parse_size(text, "--memory-limit"); },
            "Refuse a run that needs more on a device")
        ->option_text("SIZE")
        ->group(group_);
    choice("--memory", options_.memory, {"device", "managed"}, "The kind of memory to use on a GPU");
    return *this;
  }

  Flags& out(const std::string& help, bool required = false) {
    group_ = "Results";
    value("-o,--out", options_.out, "PATH", help)->required(required);
    return *this;
  }

  Flags& long_runs() {
    group_ = "Running";
    value("--chunk", options_.load.chunk, "DIM=N", "One step for each slice of N along a dimension of the inputs");
    count("--log-every", options_.log_every, "Print the scalar outputs as CSV every N steps", 1);
    count("--save-every", options_.save_every, "Write a checkpoint to --out every N steps", 1)
        ->needs("--out")
        ->excludes("--chunk");
    return *this;
  }

  Flags& expectations() {
    group_ = "Results";
    repeated("--expect", options_.expectations, "NAME=FILE", "Compare a result with a file");
    return tolerances();
  }

  Flags& tolerances() {
    const auto is_tolerance = [](const std::string& text) -> std::string {
      return std::strtod(text.c_str(), nullptr) >= 0 ? "" : "a tolerance must be 0 or more";
    };
    group_ = "Results";
    value("--rtol", options_.relative_tolerance, "X", "Relative tolerance; 1e-4 for f32")->check(is_tolerance);
    value("--atol", options_.absolute_tolerance, "X", "Absolute tolerance; 1e-6 for f32")->check(is_tolerance);
    return *this;
  }

  Flags& timing() {
    group_ = "Running";
    count("--runs", options_.runs, "Timed runs; by default enough for half a second", 1, INT_MAX);
    repeated("--sweep", options_.sweeps, "NAME=A,B,C", "Time each value of a param or a dimension");
    return *this;
  }

  Flags& profiling() {
    group_ = "Looking inside";
    command_.add_flag("--profile", options_.profile, "Time each kernel, and list it with its nodes")->group(group_);
    value("--trace", options_.trace, "FILE", "Write a timeline of streams, kernels and copies, for Perfetto");
    return *this;
  }

  Flags& finiteness() {
    group_ = "Results";
    command_.add_flag("--check-finite", options_.check_finite, "Name the first node to produce a NaN or an infinity")
        ->group(group_);
    return *this;
  }

  Flags& explanations() {
    group_ = "Looking inside";
    value("--emit", options_.emit, "DIR", "Write each stage's IR and the generated source, marked with node names");
    value("--html", options_.html, "FILE", "Time the kernels, and write a page with graph, memory plan and roofline");
    value("--dot", options_.dot, "[FILE]", "Write the graph for Graphviz, by default on standard output")
        ->expected(0, 1)
        ->default_str("-");
    return *this;
  }

  Flags& format(const std::string& help = "How to print", const std::vector<std::string>& further = {}) {
    group_ = "Results";
    choice("--format", options_.format, joined<std::string>({"text", "sexp", "json"}, further), help);
    command_
        .add_flag_callback(
            "--json", [&format = options_.format] { format = "json"; }, "Short for --format=json")
        ->group(group_);
    return *this;
  }

 private:
  void threads() {
    count("--threads", options_.threads, "By default, the cores that the process may use", 1, kMostThreads);
  }

  template <class Value>
  CLI::Option* value(const std::string& name, Value& into, const std::string& form, const std::string& help) {
    return command_.add_option(name, into, help)->option_text(form)->group(group_)->take_last();
  }

  CLI::Option* repeated(const std::string& name, std::vector<std::string>& into, const std::string& form,
                        const std::string& help) {
    return value(name, into, form, help)->take_all()->allow_extra_args(false);
  }

  template <class Value>
  CLI::Option* count(const std::string& name, Value& into, const std::string& help, int64_t least,
                     int64_t most = INT64_MAX - 1) {
    return value(name, into, "N", help)->check(CLI::Range(least, most));
  }

  template <class Value>
  void choice(const std::string& name, Value& into, const std::vector<std::string>& choices, const std::string& help) {
    value(name, into, fmt::to_string(fmt::join(choices, "|")), help)->check(CLI::IsMember(choices));
  }

  CLI::App& command_;
  Options& options_;
  const char* group_ = "";
};

struct CommandInfo {
  const char* name;
  const char* summary;
  Command command;
  void (*add_flags)(Flags&);
  const char* examples;
};

constexpr const char* kOutHelp = "Write the outputs and states to a folder, an .npz or a .safetensors file, or -";
constexpr const char* kDebugFormatHelp = "How to print --debug";

constexpr auto kCommands = std::to_array<CommandInfo>({
    {"run", "Compile a graph and run it", run_command,
     [](Flags& flags) {
       flags.graph().code().machine().out(kOutHelp).long_runs().profiling().expectations().format(kDebugFormatHelp);
     },
     "  tjit run model.toml -i x=batch.npy --out results\n"
     "  tjit run train.toml --steps 1000 --log-every 100 --save-every 200 --out checkpoint\n"
     "  tjit run train.toml --steps 1000 --input checkpoint --out checkpoint\n"
     "  tjit run score.toml -i x=huge.npy --chunk rows=4096 --out scores\n"
     "  tjit run encode.toml -i x=batch.npy --out - | tjit run decode.toml --input -"},
    {"bench", "Time a graph's steps", bench_command,
     [](Flags& flags) {
       flags.graph()
           .code()
           .machine()
           .timing()
           .profiling()
           .out("Write the results of the first step")
           .format("How to print", {"csv", "markdown"});
     },
     "  tjit bench model.toml --random\n"
     "  tjit bench model.toml --random --backend sync,omp --sweep batch=1,8,64 --format csv"},
    {"check", "Print every name with its type, without compiling", check_command,
     [](Flags& flags) { flags.graph().format(); }, "  tjit check model.toml --set batch=8"},
    {"verify", "Compare each kernel with the reference interpreter", verify_command,
     [](Flags& flags) { flags.graph().code().machine().tolerances().finiteness().format(kDebugFormatHelp); },
     "  tjit verify model.toml --random --backend omp,cuda\n"
     "  tjit verify train.toml --steps 20 --check-finite"},
    {"explain", "Say which nodes went into which kernel, and why each stored value is stored", explain_command,
     [](Flags& flags) { flags.graph().code().machine().explanations().format(); },
     "  tjit explain model.onnx --set batch=1 --html model.html\n"
     "  tjit explain model.toml --backend cuda --arch sm_90 --emit stages\n"
     "  tjit explain model.toml --dot | dot -Tsvg >model.svg"},
    {"compile", "Compile ahead of time, into a folder that 'tjit run' takes", compile_command,
     [](Flags& flags) { flags.graph().code().out("The folder to write", true).format(kDebugFormatHelp); },
     "  tjit compile model.toml --out model && tjit run model -i x=batch.npy\n"
     "  tjit compile model.toml --backend cuda --arch sm_90 --out model"},
    {"import", "Write an ONNX model as a graph file and its weights", import_command,
     [](Flags& flags) { flags.model().out("The folder to write", true); },
     "  tjit import model.onnx --out model && tjit run model/graph.toml -i x=batch.npy"},
    {"devices", "List every backend and device, and prove each with a kernel", devices_command,
     [](Flags& flags) { flags.measuring().format(); },
     "  tjit devices --measure\n"
     "  tjit devices --backend cuda --json"},
    {"show", "Summarise the tensors in a file", show_command, [](Flags& flags) { flags.files().format(); },
     "  tjit show results/y.npy\n"
     "  tjit show model.safetensors --key wte.weight"},
    {"cache", "Show or clear the kernel cache", cache_command, [](Flags& flags) { flags.clearing().format(); },
     "  tjit cache\n"
     "  tjit cache clear"},
    {"help", "Describe a built-in function or a command", help_command,
     [](Flags& flags) {
       flags.topic("TOPIC", "A function; a command; 'functions' for all; or 'man' for the man page");
     },
     "  tjit help softmax\n"
     "  tjit help functions\n"
     "  tjit help man | man -l -"},
    {"completion", "Print a shell's completion script", completion_command,
     [](Flags& flags) {
       flags.topic("SHELL", "By default, the one that $SHELL names", {"bash", "zsh", "fish"});
     },
     "  tjit completion bash >~/.local/share/bash-completion/completions/tjit\n"
     "  tjit completion fish | source"},
});

constexpr const char* kFooter = R"(Examples:
  tjit run model.toml -i x=batch.npy --out results
  tjit check model.toml
  tjit bench model.toml --random --backend omp
  tjit run --help
  tjit help softmax

Exit status: 0 success; 1 a comparison failed; 2 bad usage, graph or input; 3 the machine cannot do it; 70 a bug.)";

/// Declaring flags takes time, so only the command that is named gets any.
std::unique_ptr<CLI::App> make_parser(std::string_view chosen, Options& options) {
  constexpr size_t kHelpColumn = 34;
  auto app = std::make_unique<CLI::App>(kPurpose, "tjit");
  app->set_version_flag("--version", "tjit " TJIT_VERSION)->description("Print the version and exit");
  app->require_subcommand(1)->formatter(std::make_shared<PlainFormatter>());
  app->get_formatter()->column_width(kHelpColumn);
  for (const CommandInfo& info : kCommands) {
    CLI::App& command = *app->add_subcommand(info.name, info.summary);
    if (chosen != info.name) continue;
    Flags flags(command, options);
    info.add_flags(flags);
    options.command = info.command;
  }
  return app;
}

ArgumentHelp describe(const CLI::Option& option) {
  ArgumentHelp help{.form = option.get_option_text(), .summary = option.get_description()};
  if (option.get_positional()) help.names.push_back(option.get_name());
  for (const std::string& name : option.get_snames()) help.names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) help.names.push_back("--" + name);
  return help;
}

}  // namespace

std::vector<std::string> command_names() {
  std::vector<std::string> names;
  for (const CommandInfo& info : kCommands) names.emplace_back(info.name);
  return names;
}

std::string usage_of(const std::string& command) {
  Options unused;
  const std::unique_ptr<CLI::App> app = make_parser(command, unused);
  // CLI11 would fill a footer as one paragraph, and break its commands.
  for (const CommandInfo& info : kCommands) {
    if (command == info.name)
      return fmt::format("{}\n\nExamples:\n{}", trim(app->get_subcommand(command)->help("tjit")), info.examples);
  }
  return fmt::format("{}\n\n{}", trim(app->help()), kFooter);
}

std::vector<CommandHelp> describe_commands() {
  std::vector<CommandHelp> commands;
  for (const CommandInfo& info : kCommands) {
    Options unused;
    const std::unique_ptr<CLI::App> app = make_parser(info.name, unused);
    CommandHelp help{.name = info.name, .summary = info.summary, .examples = info.examples};
    for (const CLI::Option* option : app->get_subcommand(info.name)->get_options()) {
      (option->get_positional() ? help.operands : help.flags).push_back(describe(*option));
    }
    commands.push_back(std::move(help));
  }
  return commands;
}

std::optional<Options> parse_command_line(int argc, char** argv) {
  Options options;
  const std::string first = argc > 1 ? argv[1] : "-";
  const std::unique_ptr<CLI::App> app = make_parser(first, options);
  if (options.command == nullptr && !first.starts_with('-')) {
    fail("there is no command '{}'{}", first, suggestion_or_choices(first, command_names()));
  }

  try {
    app->parse(argc, argv);
  } catch (const CLI::CallForVersion& version) {
    print_line(version.what());
    return std::nullopt;
  } catch (const CLI::CallForHelp&) {
    print_line(usage_of(first));
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    if (options.command == nullptr) fail("the first argument must be a command\n\n{}", usage_of(""));
    fail("{}; see 'tjit {} --help'", error.what(), first);
  }
  if (options.command == nullptr) fail("the first argument must be a command; see 'tjit --help'");
  return options;
}

}  // namespace tjit::app
