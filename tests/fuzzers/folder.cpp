// A folder from `tjit compile`, in which an input replaces the manifest or the plan. The cache's plans have the same
// reader. A plan is given a true checksum, which would otherwise stop every mutation, and is taken as far as a run
// takes it before any of its code is loaded. The folder's other files are a graph file and a file of tensors.

#include <algorithm>

#include "app/compiled_folder.hpp"
#include "app/compiled_program.hpp"
#include "core/plan/arrange.hpp"
#include "core/plan/describe.hpp"
#include "core/plan/serialise.hpp"
#include "core/runtime/replica.hpp"
#include "tests/fuzzers/fuzz.hpp"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

namespace tjit::app {
namespace {

constexpr std::string_view kGraph = R"~(
[params]
n = 3
[inputs]
i = { init = "array([0, 2])" }
[weights]
w = { init = "eye(n)" }
[state]
s = { init = "ones([n])", next = "flip(s) @ w" }
[outputs]
y = "all_reduce(s[i])"
z = "sum(s) > 5"
[routines.first]
outputs = ["y"]
[routines.second]
outputs = ["z"]
updates = ["s"]
until = "z"
)~";

class Folder : Scratch {
 public:
  Folder() {
    compile_command({.graph = write("graph.toml", kGraph),
                     .load = {.settings = {"n=4"}, .routines = {"first:2", "second"}, .steps = 3},
                     .backends = {"sync"},
                     .optimisation = 1,
                     .precision = "f32",
                     .out = folder()});
    const Options options = with_compiled_folder({.graph = folder()});
    about_ = options.compiled_folder.value();
    program_ = load_graph(options.graph, about_.load).program;
    for (Variable& variable : program_.variables) {
      if (variable.init) variable.load = nullptr;
    }
    key_ = plan::versioned(meaning_of(program_, {}));

    // Mutations of the kernels' code would teach nothing.
    auto plan = std::get<plan::Plan>(read_compiled_plan(about_, program_, {}));
    std::ranges::fill(plan.modules, plan::Module{});
    seeds_ = {read_file(*this / "tjit-manifest"),
              std::string(plan::unseal(plan::serialise(plan, ""), plan::versioned("")).value())};
  }

  const std::string& seed(size_t choice) const { return seeds_[choice % seeds_.size()]; }

  void try_manifest(std::string_view text) const {
    write("tjit-manifest", text);
    const Options options = with_compiled_folder({.graph = folder()});
    const LoadedGraph graph = as_compiled(*options.compiled_folder, options.graph, load(options));
    read_compiled_plan(*options.compiled_folder, graph.program, {});
  }

  void try_plan(std::string_view content) const {
    write("plan.bin", plan::seal(std::string(content), key_));
    auto found = read_compiled_plan(about_, program_, {});
    auto* const plan = std::get_if<plan::Plan>(&found);
    if (plan == nullptr) return;
    plan::assign_streams(*plan, 2);
    plan::place_temporaries(*plan);
    const Layout layout(*plan, {});
    const std::vector<bool> movable(plan->buffers.size());
    plan::for_each_procedure(*plan, [&](const plan::Procedure& procedure) { Timetable(*plan, procedure, movable); });
    plan::describe(*plan);
  }

 private:
  CompiledFolder about_;
  Program program_;
  std::string key_;
  std::vector<std::string> seeds_;
};

const Folder& the_folder() {
  static const Folder kFolder;
  return kFolder;
}

}  // namespace
}  // namespace tjit::app

/// Starts afresh from one of the folder's own files now and then, so that this fuzzer needs no seeds.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned random) {
  if (random % 101 != 0) return LLVMFuzzerMutate(data, size, room);
  return tjit::app::the_folder().seed(random).copy(reinterpret_cast<char*>(data), room);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const tjit::app::Folder& folder = tjit::app::the_folder();
  const std::string_view input = tjit::text_of(data, size);
  return tjit::allowing_refusal(
      [&] { input.starts_with("format") ? folder.try_manifest(input) : folder.try_plan(input); });
}
