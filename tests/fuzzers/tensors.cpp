// Files of tensors: .npy, .npz and .safetensors, which are told apart by their content.

#include "core/tensor/inspect.hpp"
#include "core/tensor/stored_tensor.hpp"
#include "tests/fuzzers/fuzz.hpp"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return tjit::parse_as_file(tjit::text_of(data, size), [](const std::string& path) {
    for (const tjit::StoredTensor& tensor : tjit::open_tensors(path).tensors) {
      tjit::summary_of(tensor.read());
      const tjit::Shape& shape = tensor.type().shape;
      for (int axis = 0; axis < std::ssize(shape); ++axis) tensor.read_slice(axis, shape[axis] / 2, shape[axis] / 2);
    }
  });
}
