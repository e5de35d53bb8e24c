#pragma once

#include <string>
#include <vector>

#include "core/tensor/tensor_type.hpp"
#include "tests/catch.hpp"
#include "tests/scratch.hpp"

namespace tjit {

struct Reply {
  int status = 0;
  std::string out;
  std::string err;
};

/// Someone at a shell, in a folder of their own, with `tjit` on their path.
class User : public Scratch {
 public:
  /// sync, omp, and cuda if the stand-in was built.
  static std::vector<std::string> backends();

  Reply shell(const std::string& script) const;
  /// Requires success, and gives the standard output.
  std::string succeeds(const std::string& script) const;
  /// Requires this exit status, and gives the standard error.
  std::string fails(int status, const std::string& script) const;
  /// What a terminal shows of a script's output and errors.
  std::string on_terminal(const std::string& script) const;
  /// The debug document of a successful command, as JSON.
  std::string debug(const std::string& command) const;

  void save(const std::string& name, const TensorType& type, const std::vector<double>& values) const;
  /// Counts from 0.
  void save_counting(const std::string& name, const Shape& shape) const;
  std::vector<double> values_in(const std::string& file) const;
};

/// A user with a small graph, g.toml, and its input.
struct Doubling : User {
  Doubling();
};

/// The numbers that follow a key, wherever it occurs in some JSON.
std::vector<double> numbers_after(const std::string& key, const std::string& json);

}  // namespace tjit
