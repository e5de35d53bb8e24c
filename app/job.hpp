#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "app/options.hpp"
#include "app/profile.hpp"
#include "core/pipeline/build.hpp"
#include "core/pipeline/execute.hpp"

namespace tjit::app {

/// The options' graph, for all the replicas of all ranks.
LoadedGraph load(const Options& options);

/// What the commands that compile have in common: one graph on one backend, and the debug document about it.
class Job {
 public:
  enum class Purpose : bool { Run, Compile };

  /// Loads the graph and opens the devices. To compile for a named architecture, it needs none.
  explicit Job(Options options, Purpose purpose = Purpose::Run);

  const LoadedGraph& graph() const { return graph_; }
  const Backend& backend() const { return *backend_; }
  const Target& target() const { return target_; }
  const Toolchain& toolchain() const { return *toolchain_; }
  /// The most steps that any routine is to take.
  int64_t most_steps() const;
  GenerateOptions generate_options(int64_t steps) const;

  /// From the compiled folder if that fits, else from the cache or the compiler. `steps` is how often it will run.
  plan::Plan plan_for(const Program& program, int64_t steps);
  /// Plans and links a program, after freeing the one before.
  Execution& link(const Program& program, int64_t steps);
  Execution& link(const Program& program, plan::Plan plan, int64_t steps, Watcher watcher);
  double compile_milliseconds() const { return compile_milliseconds_; }
  double link_milliseconds() const { return link_milliseconds_; }

  /// Null without --profile or --trace.
  Timeline* timeline() { return timeline_ ? &*timeline_ : nullptr; }
  /// What the timeline saw of each program that has been freed again.
  const Profile& profile() const { return profile_; }

  void end_stage(std::string_view stage) { times_.end(stage); }
  /// Frees everything on the devices.
  void unlink();
  /// Does that too, and writes the debug document.
  void finish();

 private:
  /// Why the plan of a compiled folder cannot serve this job, if it cannot.
  std::optional<std::string> misfit_of(const plan::Plan& plan);
  std::optional<plan::Plan> plan_from_folder(const Program& program, const GenerateOptions& generate);
  Tree describe_usage(const plan::Plan& plan) const;

  Options options_;
  Purpose purpose_;
  StageTimes times_;
  LoadedGraph graph_;
  std::unique_ptr<Backend> backend_;
  std::optional<Timeline> timeline_;
  Profile profile_;
  std::deque<Device> devices_;
  Target target_;
  std::unique_ptr<Toolchain> toolchain_;
  std::optional<Execution> execution_;
  double compile_milliseconds_ = 0;
  double link_milliseconds_ = 0;
  std::vector<Tree> programs_;  ///< For the debug document: one, or two if a last chunk is shorter.
};

}  // namespace tjit::app
