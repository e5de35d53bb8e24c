#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/tensor/host_tensor.hpp"

namespace tjit {

struct NamedType {
  std::string name;
  TensorType type;
};

struct NamedTensor {
  std::string name;
  HostTensor tensor;
};

/// Writes a set of tensors to an .npz or .safetensors file, or else to a folder as NAME.npy, where other files are left
/// alone. Nothing shows until `publish`, and a process killed at any moment leaves all the old tensors or all the new.
/// A single tensor may also go to an .npy file. A `/` in a name is written as %2F in a folder, and bf16 is written as
/// f32 except in .safetensors. `kStandardOutput` takes a .safetensors file.
class ResultWriter {
 public:
  /// Fails at once if `path` cannot be written.
  ResultWriter(const std::string& path, std::vector<NamedType> results);
  ResultWriter(const ResultWriter&) = delete;
  ResultWriter& operator=(const ResultWriter&) = delete;
  /// Discards whatever was not published.
  ~ResultWriter();

  void write(size_t result, const HostTensor& tensor);
  /// Part of one axis, so that a result may be larger than memory. `slice` has the result's rank.
  void write_slice(size_t result, int axis, int64_t start, const HostTensor& slice);
  void publish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Writes and publishes whole tensors.
void write_tensors(const std::string& path, const std::vector<NamedTensor>& tensors);

}  // namespace tjit
