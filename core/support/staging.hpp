#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/support/file.hpp"

namespace tjit {

/// A hidden folder in which files are written before they take their places. It is removed with this object, or by the
/// next one in the same place if the process is killed.
class Staging {
 public:
  /// Files will be published in `folder`, which is made if it is missing.
  explicit Staging(const std::string& folder);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  /// Where to write the file called `name`.
  std::string path_of(std::string_view name) const;
  /// Moves these files into the folder. Whenever the process stops, every reader finds all the old files or all the
  /// new; on a file system without links, after `finish_publishing`. Several names must be all the staged files.
  void publish(const std::vector<std::string>& names);

 private:
  bool redirect(const std::vector<std::string>& names) const;

  std::string folder_;
  std::string name_;
  std::vector<std::string> made_;  ///< The folders that did not exist, innermost first.
  std::optional<File> in_use_;
};

/// For a reader of `folder`: moves the rest of a set that a killed process had begun to move one by one.
void finish_publishing(const std::string& folder);

}  // namespace tjit
