#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/frontend/names.hpp"
#include "core/tensor/stored_tensor.hpp"

namespace tjit {

/// A value that the run needs is not to be had. A run that turns out not to need it goes on.
class MissingSource : public SourceError {
 public:
  using SourceError::SourceError;
};

/// `--input NAME=NUMBER`
struct TypedNumber {
  Value number;
  std::string place;
};

/// Where one tensor's first value comes from.
using Source = std::variant<StoredTensor, TypedNumber>;
/// A group's tensors by their dotted keys, or a single tensor under the empty key.
using SourceTree = std::map<std::string, Source>;

/// What files and the command line give to one input, weight or state.
struct Supply {
  /// The whole value: from its `file`, or from `--input NAME=...`.
  std::optional<SourceTree> whole;
  /// Tensors that take the place of those of the same key, in `whole` or else in its `init`.
  SourceTree parts;
  /// Why its `file` could not be opened.
  std::optional<Error> failure;

  /// Null if it has no source as a single tensor.
  const Source* single() const;
};

/// Matches every `--input` to the graph's variables, and opens the files that the graph names for the others.
class Sources {
 public:
  Sources(const Names& names, const std::vector<std::string>& inputs);

  /// By the public name of a variable or of a step counter.
  const Supply& of(const std::string& name) const { return targets_.at(name).supply; }

 private:
  struct Target {
    const Definition* definition = nullptr;  ///< Null for a step counter.
    Supply supply;

    bool is_single() const;
  };
  struct Match {
    Target* target;
    std::string key;
  };

  std::optional<Match> match(const std::string& name);
  void take_input(const std::string& argument);
  static void take_named(const Match& match, const std::string& name, const std::string& value);
  void take_archive(const std::string& path);
  std::vector<std::string> target_names() const;

  const Names& names_;
  std::map<std::string, Target> targets_;
};

/// "step", or "step.ROUTINE" in a file that has routines.
std::string step_counter_name(const RoutineDefinition* routine);

}  // namespace tjit
