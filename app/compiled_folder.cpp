#include "app/compiled_folder.hpp"

#include <algorithm>
#include <charconv>
#include <map>

#include "core/plan/consistency.hpp"
#include "core/plan/describe.hpp"
#include "core/plan/serialise.hpp"
#include "core/support/joined.hpp"
#include "core/support/staging.hpp"
#include "core/support/text.hpp"
#include "core/tensor/stored_tensor.hpp"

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

  std::string text(const std::string& key) { return all(key).empty() ? "" : all(key).back(); }

  /// Nothing if the key is absent.
  template <class Number>
  std::optional<Number> number(const std::string& key) {
    if (all(key).empty()) return std::nullopt;
    const std::string digits = text(key);
    Number value = 0;
    const bool is_number = std::from_chars(digits.data(), digits.data() + digits.size(), value).ec == std::errc();
    if (!is_number || value < 0) fail("{} is damaged: its {} is '{}'", path_, key, digits);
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
  add("program", plan::fingerprint(job.graph().program));
  add("replicas", options.load.replicas);
  if (options.optimisation) add("opt", *options.optimisation);
  if (options.precision) add("precision", *options.precision);
  if (options.load.random) add("random", 1);
  if (options.load.steps) add("steps", *options.load.steps);
  for (const std::string& setting : options.load.settings) add("set", setting);
  for (const std::string& output : options.load.outputs) add("output", output);
  for (const std::string& routine : options.load.routines) add("routine", routine);
  return text;
}

/// Refuses to replace a file that `tjit compile` did not write, and gives the modules that it did.
std::vector<std::string> earlier_files(const std::string& folder, const std::vector<std::string>& names) {
  std::vector<std::string> earlier;
  const bool was_compiled = path_exists(join_path(folder, kManifest));
  for (const std::string& name : list_folder(folder)) {
    if (was_compiled && name.starts_with(kModulePrefix)) earlier.push_back(name);
    if (!was_compiled && std::ranges::count(names, name) > 0)
      fail("compiling would replace {}; choose another --out", join_path(folder, name));
  }
  return earlier;
}

CompiledFolder read_folder(const std::string& path, Manifest& manifest) {
  CompiledFolder folder{.path = path,
                        .format = manifest.number<int>("format").value_or(0),
                        .backend = manifest.text("backend"),
                        .target = manifest.text("target"),
                        .fingerprint = manifest.text("program")};
  if (folder.format > plan::kFormatVersion)
    fail("{} has format {}, and this tjit reads formats up to {}", path, folder.format, plan::kFormatVersion);
  folder.load = {.settings = manifest.all("set"),
                 .outputs = manifest.all("output"),
                 .routines = manifest.all("routine"),
                 .steps = manifest.number<int64_t>("steps"),
                 .replicas = std::clamp(manifest.number<int>("replicas").value_or(1), 1, kMostReplicas),
                 .random = !manifest.all("random").empty(),
                 .sources_optional = true};
  const std::string values = join_path(path, kValues);
  if (path_exists(values) && !open_tensors(values).tensors.empty()) folder.load.inputs = {values};
  return folder;
}

void write_values(const Staging& staging, const Program& program) {
  std::vector<NamedTensor> values;
  for (const Variable& variable : program.variables) {
    if (variable.load && !variable.name.empty()) values.push_back({variable.name, variable.load()});
  }
  // Even with none, so that the values of an earlier graph go with that graph.
  write_tensors(staging.path_of(kValues), values);
}

/// Whether the staged files, read with no others, give the program that was compiled.
bool gives_program(const Staging& staging, const Program& program) {
  Manifest manifest(staging.path_of(kManifest));
  try {
    const LoadedGraph again = load_graph(staging.path_of(kSource), read_folder(staging.path_of(""), manifest).load);
    return plan::fingerprint(again.program) == plan::fingerprint(program);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

void write_compiled_folder(const Options& options, const Job& job, const plan::Plan& plan) {
  const Program& program = job.graph().program;
  Staging staging(options.out);
  std::vector<std::string> names;
  const auto add = [&](std::string_view name, std::string_view content) {
    File::create(staging.path_of(name), join_path(options.out, name)).write(0, bytes_of_text(content));
    names.emplace_back(name);
  };
  add(kManifest, manifest_text(options, job));
  add(kSource, job.graph().text);
  add(kPlan, plan::serialise(plan, meaning_of(program, job.generate_options(0))));
  add(kReadablePlan, to_sexp("plan", plan::describe(plan)) + '\n');
  for (size_t index = 0; index < plan.modules.size(); ++index) {
    add(fmt::format("{}{}{}", kModulePrefix, index, job.toolchain().source_extension()), plan.modules[index].source);
    add(fmt::format("{}{}{}", kModulePrefix, index, job.toolchain().binary_extension()), plan.modules[index].binary);
  }
  names.emplace_back(kValues);
  const std::vector<std::string> earlier = earlier_files(options.out, names);

  write_values(staging, program);
  if (!gives_program(staging, program)) {
    // The graph depends on which tensors a group has, as in len(group), so even those that it never reads are kept.
    Options everything = options;
    everything.load.check_only = true;
    write_values(staging, load(everything).program);
  }
  staging.publish(names);
  for (const std::string& name : earlier) {
    if (std::ranges::count(names, name) == 0) remove_tree(join_path(options.out, name));
  }
}

Options with_compiled_folder(Options options) {
  if (options.graph.empty() || !is_folder(options.graph)) return options;
  finish_publishing(options.graph);
  const std::string manifest_path = join_path(options.graph, kManifest);
  if (!path_exists(manifest_path)) fail("{} is a folder, and 'tjit compile' did not write it", options.graph);
  Manifest manifest(manifest_path);
  const CompiledFolder& folder = options.compiled_folder.emplace(read_folder(options.graph, manifest));

  options.graph = join_path(folder.path, kSource);
  LoadOptions& load = options.load;
  load.inputs = joined(folder.load.inputs, load.inputs);
  load.settings = joined(folder.load.settings, load.settings);
  if (load.outputs.empty()) load.outputs = folder.load.outputs;
  if (load.routines.empty()) load.routines = folder.load.routines;
  if (!load.steps) load.steps = folder.load.steps;
  if (!options.names_replicas) load.replicas = folder.load.replicas;
  if (options.backends.empty() && options.architecture.empty()) options.backends = manifest.all("backend");
  if (!options.optimisation) options.optimisation = manifest.number<int>("opt");
  if (!options.precision && !manifest.all("precision").empty()) options.precision = manifest.text("precision");
  return options;
}

std::variant<plan::Plan, std::string> read_compiled_plan(const CompiledFolder& folder, const Program& program,
                                                         const GenerateOptions& options) {
  if (folder.format != plan::kFormatVersion)
    return fmt::format("has format {}, and this tjit's is {}", folder.format, plan::kFormatVersion);
  // The plan computes every `init`, even one whose value is given now.
  Program planned = program;
  for (Variable& variable : planned.variables) {
    if (variable.init) variable.load = nullptr;
  }
  const std::string bytes = try_read_file(join_path(folder.path, kPlan)).value_or("");
  std::optional<plan::Plan> plan = plan::deserialise(bytes, meaning_of(planned, options));
  if (!plan && plan::fingerprint(planned) != folder.fingerprint) return "was compiled for other shapes or settings";
  if (!plan || !plan::is_consistent(*plan, program))
    return fmt::format("was compiled with other flags, or its {} is damaged", kPlan);
  plan->origins = program.graph.origins();
  return std::move(*plan);
}

}  // namespace tjit::app
