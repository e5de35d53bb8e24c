#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/tensor/host_tensor.hpp"

namespace tjit {

struct Storage;

/// A tensor in a file. Nothing is read until it is asked for, so a tensor that is damaged or of an unknown dtype does
/// no harm until then. Copies share what has been read of its header. Every error names the file.
class StoredTensor {
 public:
  StoredTensor(std::string name, std::string place, std::function<Storage()> locate);

  /// Its key in an archive, or its file's name in a folder without ".npy". Empty for a single .npy file.
  const std::string& name() const;
  /// For messages: "x.npy", or "'w' in net.npz".
  const std::string& place() const;
  const TensorType& type() const;

  /// Row-major and in this machine's byte order. A large tensor that already lies so in its file is mapped.
  HostTensor read() const;
  /// Part of one axis, holding no more than that in memory. Fastest in ascending order along the first axis.
  HostTensor read_slice(int axis, int64_t start, int64_t length) const;

 private:
  struct State;
  const Storage& storage() const;

  std::shared_ptr<State> state_;
};

struct TensorFile {
  bool is_group = false;  ///< Otherwise it is an .npy file, with one tensor.
  std::vector<StoredTensor> tensors;
};

/// Opens an .npy, .npz or .safetensors file, told apart by content, or a folder of .npy files.
TensorFile open_tensors(const std::string& path);

}  // namespace tjit
