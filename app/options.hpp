#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/frontend/load.hpp"
#include "core/support/error.hpp"

namespace tjit::app {

inline constexpr int kMostReplicas = 256;

struct Options;
using Command = ExitStatus (*)(const Options&);

/// What a folder from `tjit compile` says of itself.
struct CompiledFolder {
  std::string path;
  int format = 0;
  std::string backend;
  std::string target;
  std::string fingerprint;  ///< Of the program that its plan is for.
  LoadOptions load;         ///< Those that give that program.
};

/// The command line. Each command reads only the options that it offers.
struct Options {
  Command command = nullptr;
  std::string graph;
  std::optional<CompiledFolder> compiled_folder;  ///< If GRAPH was one. `graph` is then the source in it.
  LoadOptions load;                               ///< Its `replicas` are those of this process.

  bool names_replicas = false;  ///< Even 1 then overrides a compiled folder's.
  std::vector<std::string> backends;
  int device = 0;
  int threads = 0;  ///< With 0, every core that the process may use.
  int streams = 1;  ///< With 0, as many as the device suggests.
  std::optional<int64_t> memory_limit;
  std::string memory = "device";

  std::string architecture;
  std::optional<int> optimisation;
  std::optional<std::string> precision;

  std::string out;
  std::vector<std::string> expectations;
  std::optional<double> relative_tolerance;
  std::optional<double> absolute_tolerance;
  int64_t log_every = 0;
  int64_t save_every = 0;

  int64_t runs = 0;
  std::vector<std::string> sweeps;
  bool profile = false;
  std::string trace;

  bool check_finite = false;
  std::string emit;
  std::string html;
  std::string dot;  ///< A file, or "-" for standard output.

  std::vector<std::string> files;
  std::vector<std::string> keys;
  std::string topic;  ///< The one word that `help`, `cache` or `completion` takes.
  bool measure = false;

  std::string debug;  ///< A file, or "-" for standard error.
  std::string format = "text";
};

/// Nothing if it only had to print help or the version.
std::optional<Options> parse_command_line(int argc, char** argv);

ExitStatus run_command(const Options& options);
ExitStatus bench_command(const Options& options);
ExitStatus check_command(const Options& options);
ExitStatus verify_command(const Options& options);
ExitStatus explain_command(const Options& options);
ExitStatus compile_command(const Options& options);
ExitStatus import_command(const Options& options);
ExitStatus devices_command(const Options& options);
ExitStatus show_command(const Options& options);
ExitStatus cache_command(const Options& options);
ExitStatus help_command(const Options& options);
ExitStatus completion_command(const Options& options);

}  // namespace tjit::app
