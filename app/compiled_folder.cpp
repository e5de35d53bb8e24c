#include "app/compiled_folder.hpp"

#include <algorithm>
#include <charconv>
#include <map>

#include "core/plan/describe.hpp"
#include "core/plan/serialise.hpp"
#include "core/support/file.hpp"
#include "core/support/text.hpp"

namespace tjit::app {
namespace {

constexpr std::string_view kManifest = "tjit-manifest";
constexpr std::string_view kSource = "source.toml";
constexpr std::string_view kValues = "values.safetensors";
constexpr std::string_view kPlan = "plan.bin";
constexpr std::string_view kReadablePlan = "plan.sexp";
constexpr std::string_view kModulePrefix = "kernels-";

/// Lines of a key, a space and a value. A key may repeat.
class Manifest {
 public:
  explicit Manifest(std::string path) : path_(std::move(path)) {
    for (const std::string& line : parts_of(read_file(path_), '\n')) {
      const size_t space = line.find(' ');
      if (space != std::string::npos) values_[line.substr(0, space)].push_back(line.substr(space + 1));
    }
  }

  std::vector<std::string>& all(const std::string& key) { return values_[key]; }

  /// Nothing if the key is absent.
  template <class Number>
  std::optional<Number> number(const std::string& key) {
    if (all(key).empty()) return std::nullopt;
    const std::string& text = all(key).back();
    Number value = 0;
    const bool is_number = std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc();
    if (!is_number || value < 0) fail("{} is damaged: its {} is '{}'", path_, key, text);
    return value;
  }

 private:
  std::string path_;
  std::map<std::string, std::vector<std::string>> values_;
};

std::string manifest_text(const Options& options, const Job& job) {
  std::string text;
  const auto add = [&](std::string_view key, const auto& value) { text += fmt::format("{} {}\n", key, value); };
  add("format", plan::kFormatVersion);
  add("version", TJIT_VERSION);
  add("backend", job.backend().name());
  add("target", job.target().name);
  add("replicas", options.load.replicas);
  if (options.optimisation) add("opt", *options.optimisation);
  if (options.precision) add("precision", *options.precision);
  if (options.load.steps) add("steps", *options.load.steps);
  for (const std::string& setting : options.load.settings) add("set", setting);
  for (const std::string& output : options.load.outputs) add("output", output);
  for (const std::string& routine : options.load.routines) add("routine", routine);
  return text;
}

}  // namespace

void write_compiled_folder(const Options& options, const Job& job, const plan::Plan& plan) {
  const Program& program = job.graph().program;
  const auto path_of = [&](std::string_view name) { return join_path(options.out, name); };
  // Everything is read before anything is written, as the folder may be the one being compiled.
  std::vector<NamedTensor> values;
  for (const Variable& variable : program.variables) {
    if (variable.load && !variable.name.empty()) values.push_back({variable.name, variable.load()});
  }

  const bool was_compiled = path_exists(path_of(kManifest));
  for (const std::string_view name : {kSource, kValues, kPlan, kReadablePlan}) {
    if (!was_compiled && path_exists(path_of(name)))
      fail("compiling would replace {}; choose another --out", path_of(name));
  }
  make_folder(options.out);
  for (const std::string& name : list_folder(options.out)) {
    if (was_compiled && name.starts_with(kModulePrefix)) remove_tree(path_of(name));
  }
  write_file(path_of(kManifest), manifest_text(options, job));
  write_file(path_of(kSource), job.graph().text);
  values.empty() ? remove_tree(path_of(kValues)) : write_tensors(path_of(kValues), values);
  for (size_t index = 0; index < plan.modules.size(); ++index) {
    const std::string stem = path_of(fmt::format("{}{}", kModulePrefix, index));
    write_file(stem + std::string(job.toolchain().source_extension()), plan.modules[index].source);
    write_file(stem + std::string(job.toolchain().binary_extension()), plan.modules[index].binary);
  }
  write_file(path_of(kReadablePlan), to_sexp("plan", plan::describe(plan)) + '\n');
  write_file(path_of(kPlan), plan::serialise(plan, meaning_of(program, job.generate_options(0))));
}

Options with_compiled_folder(Options options) {
  if (options.graph.empty() || !is_folder(options.graph)) return options;
  const std::string folder = options.graph;
  const std::string manifest_path = join_path(folder, kManifest);
  if (!path_exists(manifest_path)) fail("{} is a folder, and 'tjit compile' did not write it", folder);
  Manifest manifest(manifest_path);
  if (const int format = manifest.number<int>("format").value_or(0); format > plan::kFormatVersion) {
    fail("{} has format {}, and this tjit reads formats up to {}", folder, format, plan::kFormatVersion);
  }

  options.compiled_folder = folder;
  options.graph = join_path(folder, kSource);
  LoadOptions& load = options.load;
  if (const std::string values = join_path(folder, kValues); path_exists(values)) {
    load.inputs.insert(load.inputs.begin(), values);
  }
  load.settings.insert(load.settings.begin(), manifest.all("set").begin(), manifest.all("set").end());
  if (load.outputs.empty()) load.outputs = manifest.all("output");
  options.compiled_routines = manifest.all("routine");
  if (load.routines.empty()) load.routines = options.compiled_routines;
  if (!load.steps) load.steps = manifest.number<int64_t>("steps");
  if (load.replicas == 1) load.replicas = std::clamp(manifest.number<int>("replicas").value_or(1), 1, kMostReplicas);
  if (options.backends.empty()) options.backends = manifest.all("backend");
  if (!options.optimisation) options.optimisation = manifest.number<int>("opt");
  if (!options.precision && !manifest.all("precision").empty()) options.precision = manifest.all("precision").back();
  return options;
}

LoadedGraph with_compiled_routines(const Options& options, LoadedGraph chosen) {
  if (options.compiled_folder.empty() || options.load.routines == options.compiled_routines || chosen.chunking)
    return chosen;
  Options as_compiled = options;
  as_compiled.load.routines = options.compiled_routines;
  as_compiled.load.sources_optional = true;
  Program program = load(as_compiled).program;

  std::vector<RoutineRun> runs;
  for (const auto& [index, steps] : chosen.runs) {
    const auto found = std::ranges::find(program.routines, chosen.program.routines[index].name, &Routine::name);
    if (found == program.routines.end()) return chosen;
    runs.push_back({static_cast<int>(found - program.routines.begin()), steps});
  }
  // What still has no source is read only by the routines that will not run.
  for (Variable& variable : program.variables) {
    if (variable.load || variable.init || variable.role == Variable::Role::Replica) continue;
    if (variable.role == Variable::Role::State) return chosen;
    variable.load = [type = program.graph.type(variable.node)] { return HostTensor(type); };
  }
  chosen.program = std::move(program);
  chosen.runs = std::move(runs);
  return chosen;
}

std::optional<plan::Plan> read_compiled_plan(const std::string& folder, const Program& program,
                                             const GenerateOptions& options) {
  std::optional<plan::Plan> plan =
      plan::deserialise(try_read_file(join_path(folder, kPlan)).value_or(""), meaning_of(program, options));
  if (plan) plan->origins = program.graph.origins();
  return plan;
}

}  // namespace tjit::app
