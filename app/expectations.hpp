#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/options.hpp"
#include "core/tensor/inspect.hpp"
#include "core/tensor/stored_tensor.hpp"

namespace tjit::app {

/// `defaults`, except where `--rtol` and `--atol` say otherwise.
Tolerance chosen_tolerance(const Options& options, Tolerance defaults);

/// Sums may be regrouped, so an element's error follows the tensor's largest value and not its own.
/// Products in TF32 have the digits of an f16.
Tolerance tolerance_in_norm(const HostTensor& expected, const Options& options);

/// The comparisons that `--expect` asks for.
class Expectations {
 public:
  /// Opens the files, and fails on a name that is not among `results`.
  Expectations(const Options& options, const std::vector<std::string>& results);

  void compare(const std::string& name, const HostTensor& actual);
  /// Compares the part of a result that starts at `start` along `axis`.
  void compare_slice(const std::string& name, const Shape& whole, int axis, int64_t start, const HostTensor& slice);
  /// Reports each difference, and each result that was never compared. True if there is none.
  bool report() const;

 private:
  struct Expectation {
    std::string name;
    StoredTensor expected;
    bool was_compared = false;
    std::optional<std::string> difference;
  };

  std::optional<std::string> difference(const HostTensor& actual, const HostTensor& expected) const;

  const Options& options_;
  std::vector<Expectation> expectations_;
};

}  // namespace tjit::app
