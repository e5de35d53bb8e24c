#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/runtime/driver.hpp"
#include "core/target/target.hpp"

namespace tjit {

struct Dialect;

/// What a kernel takes of a GPU, for each of its threads.
struct KernelUsage {
  std::string kernel;
  int registers = 0;
  int spilled_bytes = 0;
};

/// Turns source code into binaries for one target. It needs no device.
class Toolchain {
 public:
  virtual ~Toolchain() = default;

  virtual const Dialect& dialect() const = 0;
  /// A module with one kernel, "gate", for `plan::Procedure::gate`. Empty if the host has to look at each `until`.
  virtual std::string_view gate_source() const { return {}; }
  /// All that a binary depends on besides its source, for cache keys: the compiler, its version and its flags.
  /// Every run asks, so it is cheap and starts no process.
  virtual std::string identity() const = 0;
  /// Called from several threads at once. A missing compiler is an Error with status Unavailable.
  virtual std::string compile(const std::string& source) const = 0;
  /// For each kernel in a binary, if the compiler reports it.
  virtual std::vector<KernelUsage> usage(const std::string& /*binary*/) const { return {}; }

  /// For a module's files, such as ".c" and ".so".
  virtual std::string_view source_extension() const = 0;
  virtual std::string_view binary_extension() const = 0;
};

/// A driver, and the means to compile for its devices.
class Backend : public driver::Driver {
 public:
  /// The target that `--arch` names. It needs no device. An unknown name is the user's error, and lists the known ones.
  virtual Target target(std::string_view architecture) const = 0;
  virtual std::unique_ptr<Toolchain> toolchain(const Target& target) const = 0;
};

}  // namespace tjit
