#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <array>
#include <cmath>

#include "app/options.hpp"
#include "app/output.hpp"
#include "core/support/text.hpp"

namespace tjit::app {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kMostStreams = 64;

/// Such as 4096, 64K, 300MB or 1.5GiB. Every unit is a power of 1024.
int64_t parse_size(const std::string& text) {
  constexpr std::string_view kPrefixes = "kmgt";
  constexpr int kBitsPerPrefix = 10;
  char* end = nullptr;
  double bytes = std::strtod(text.c_str(), &end);
  std::string unit = lower_case(trim(end));
  if (const size_t power = unit.empty() ? std::string::npos : kPrefixes.find(unit[0]); power != std::string::npos) {
    bytes = std::ldexp(bytes, kBitsPerPrefix * static_cast<int>(power + 1));
    unit.erase(0, unit.substr(1) == "ib" ? 2 : 1);
  }
  const bool is_size = end != text.c_str() && (unit.empty() || unit == "b") && bytes >= 0 && bytes < 0x1p63;
  if (!is_size) fail("--memory-limit takes a size such as 512M or 1.5G, not '{}'", text);
  return static_cast<int64_t>(bytes);
}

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
    command_.add_option("GRAPH", options_.graph, "A graph file, an .onnx model, or a folder from 'tjit compile'")
        ->required();
    group_ = "The graph";
    LoadOptions& load = options_.load;
    repeated("-i,--input", load.inputs, "NAME=FILE",
             "A value from a file; or NAME=NUMBER; or a FILE or folder of many");
    repeated("--set", load.settings, "NAME=NUMBER", "A param or a dimension");
    repeated("--output", load.outputs, "NAME", "Compute this name in place of the outputs");
    repeated("--routine", load.routines, "NAME[:STEPS]", "Run this routine; repeat it to run several in order");
    count("--steps", load.steps, "Steps of each routine", 0);
    count("--replicas", load.replicas, "Data-parallel copies of the graph", 1, kMostReplicas);
    command_.add_flag("--random", load.random, "Seeded values for whatever has a type and no source")->group(group_);
    return *this;
  }

  Flags& model() {
    command_.add_option("MODEL", options_.graph, "An ONNX file")->required();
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
    count("--threads", options_.threads, "By default, the cores that the process may use", 1, kMostThreads);
    count("--streams", options_.streams, "Queues for each replica, or 'auto'", 0, kMostStreams)
        ->transform([](const std::string& text) { return text == "auto" ? "0" : text; });
    command_
        .add_option_function<std::string>(
            "--memory-limit", [&limit = options_.memory_limit](const std::string& text) { limit = parse_size(text); },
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
    value("--sweep", options_.sweep, "NAME=A,B,C", "Time each value of a param or a dimension");
    command_.add_flag("--profile", options_.profile, "Also time each kernel")->group(group_);
    return *this;
  }

  Flags& format(const std::string& help = "How to print") {
    group_ = "Results";
    choice("--format", options_.format, {"text", "sexp", "json"}, help);
    command_
        .add_flag_callback(
            "--json", [&format = options_.format] { format = "json"; }, "Short for --format=json")
        ->group(group_);
    return *this;
  }

 private:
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

constexpr const char* kOutHelp = "Write the outputs and states to a folder, an .npz or a .safetensors file";
constexpr const char* kDebugFormatHelp = "How to print --debug";

constexpr std::array<CommandInfo, 7> kCommands{{
    {"run", "Compile a graph and run it", run_command,
     [](Flags& flags) {
       flags.graph().code().machine().out(kOutHelp).long_runs().expectations().format(kDebugFormatHelp);
     },
     "  tjit run model.toml -i x=batch.npy --out results\n"
     "  tjit run train.toml --steps 1000 --log-every 100 --save-every 200 --out checkpoint\n"
     "  tjit run train.toml --steps 1000 --input checkpoint --out checkpoint\n"
     "  tjit run score.toml -i x=huge.npy --chunk rows=4096 --out scores"},
    {"bench", "Time a graph's steps", bench_command,
     [](Flags& flags) { flags.graph().code().machine().timing().out("Write the results of the first step").format(); },
     "  tjit bench model.toml --random\n"
     "  tjit bench model.toml --random --backend sync,omp --sweep batch=1,8,64 --json"},
    {"check", "Print every name with its type, without compiling", check_command,
     [](Flags& flags) { flags.graph().format(); }, "  tjit check model.toml --set batch=8"},
    {"verify", "Compare a backend with the reference interpreter", verify_command,
     [](Flags& flags) { flags.graph().code().machine().tolerances().format(kDebugFormatHelp); },
     "  tjit verify model.toml --random --backend omp"},
    {"compile", "Compile ahead of time, into a folder that 'tjit run' takes", compile_command,
     [](Flags& flags) { flags.graph().code().out("The folder to write", true).format(kDebugFormatHelp); },
     "  tjit compile model.toml --out model && tjit run model -i x=batch.npy\n"
     "  tjit compile model.toml --backend cuda --arch sm_90 --out model"},
    {"import", "Write an ONNX model as a graph file and its weights", import_command,
     [](Flags& flags) { flags.model().out("The folder to write", true); },
     "  tjit import model.onnx --out model && tjit run model/graph.toml -i x=batch.npy"},
    {"devices", "List every backend and device", devices_command, [](Flags& flags) { flags.format(); },
     "  tjit devices --json"},
}};

constexpr const char* kFooter = R"(Examples:
  tjit run model.toml -i x=batch.npy --out results
  tjit check model.toml
  tjit bench model.toml --random --backend omp
  tjit run --help

Exit status: 0 success; 1 a comparison failed; 2 bad usage, graph or input; 3 the machine cannot do it; 70 a bug.)";

}  // namespace

std::optional<Options> parse_command_line(int argc, char** argv) {
  constexpr size_t kHelpColumn = 34;
  CLI::App app("A compiler for tensor graphs: NumPy expressions in, fused CPU or GPU code out.", "tjit");
  app.set_version_flag("--version", "tjit " TJIT_VERSION)->description("Print the version and exit");
  app.footer(kFooter)->require_subcommand(1)->formatter(std::make_shared<PlainFormatter>());
  app.get_formatter()->column_width(kHelpColumn);

  Options options;
  const std::string first = argc > 1 ? argv[1] : "-";
  std::vector<std::string> names;
  for (const CommandInfo& info : kCommands) {
    names.emplace_back(info.name);
    CLI::App& command = *app.add_subcommand(info.name, info.summary);
    // Declaring flags takes time, so only the chosen command gets any.
    if (first != info.name) continue;
    Flags flags(*command.footer(std::string("Examples:\n") + info.examples), options);
    info.add_flags(flags);
    options.command = info.command;
  }
  if (options.command == nullptr && !first.starts_with('-')) {
    fail("there is no command '{}'{}", first, suggestion_or_choices(first, names));
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForVersion& version) {
    print_line(version.what());
    return std::nullopt;
  } catch (const CLI::CallForHelp&) {
    print_line(trim(app.help()));
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    if (options.command == nullptr) fail("the first argument must be a command\n\n{}", trim(app.help()));
    fail("{}; see 'tjit {} --help'", error.what(), first);
  }
  if (options.command == nullptr) fail("the first argument must be a command; see 'tjit --help'");
  return options;
}

}  // namespace tjit::app
