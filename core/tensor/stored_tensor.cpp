#include "core/tensor/stored_tensor.hpp"

#include <algorithm>
#include <cstring>
#include <optional>

#include "core/support/error.hpp"
#include "core/support/staging.hpp"
#include "core/tensor/formats.hpp"

namespace tjit {
namespace {

/// Below this, reading costs less than mapping and taking the page faults.
constexpr int64_t kSmallestMapped = 256 << 10;

TensorType reversed(TensorType type) {
  std::ranges::reverse(type.shape);
  return type;
}

std::span<std::byte> bytes_in(HostTensor& tensor) {
  return {tensor.mutable_data(), static_cast<size_t>(tensor.type().bytes())};
}

/// Calls `action` with a zero of the unsigned type that is as wide as `dtype`.
void with_word(DType dtype, auto action) {
  switch (bytes_of(dtype)) {
    case 1: return action(uint8_t{});
    case 2: return action(uint16_t{});
    case 4: return action(uint32_t{});
    default: return action(uint64_t{});
  }
}

/// `to[j * to_stride + i] = from[i * from_stride + j]`, in tiles that stay in the cache.
template <class Word>
void transpose(const Word* from, int64_t from_stride, Word* to, int64_t to_stride, int64_t rows, int64_t columns) {
  constexpr int64_t kTile = 32;
  for (int64_t row = 0; row < rows; row += kTile) {
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = row; i < std::min(row + kTile, rows); ++i) to[j * to_stride + i] = from[i * from_stride + j];
    }
  }
}

/// Each position along the middle axes has a matrix of the first and the last, which is transposed.
HostTensor with_axes_reversed(const HostTensor& tensor) {
  const Shape& shape = tensor.type().shape;
  if (shape.size() < 2) return tensor;
  HostTensor result(reversed(tensor.type()));
  if (result.type().size() == 0) return result;
  const Shape to_strides = strides_of(result.type().shape);
  const int64_t from_stride = tensor.type().size() / shape.front();
  for (int64_t middle = 0; middle < from_stride / shape.back(); ++middle) {
    int64_t to_offset = 0;
    int64_t rest = middle;
    for (size_t axis = shape.size() - 2; axis > 0; rest /= shape[axis--]) {
      to_offset += rest % shape[axis] * to_strides[shape.size() - 1 - axis];
    }
    with_word(tensor.type().dtype, [&]<class Word>(Word) {
      transpose(reinterpret_cast<const Word*>(tensor.data()) + middle * shape.back(), from_stride,
                reinterpret_cast<Word*>(result.mutable_data()) + to_offset, to_strides[0], shape.front(), shape.back());
    });
  }
  return result;
}

/// Turns elements as they lay in a file into the form that everything else expects.
HostTensor normalised(HostTensor tensor, const Storage& storage) {
  const std::span<std::byte> bytes = bytes_in(tensor);
  if (storage.is_byte_swapped) {
    with_word(storage.type.dtype, [&]<class Word>(Word) {
      for (Word& word : std::span(reinterpret_cast<Word*>(bytes.data()), bytes.size() / sizeof(Word))) {
        word = static_cast<Word>(__builtin_bswap64(word) >> (64 - 8 * sizeof(Word)));
      }
    });
  }
  // NumPy takes any byte but 0 as True, and kernels expect 1.
  if (storage.type.dtype == DType::Bool) {
    for (std::byte& byte : bytes) byte = byte == std::byte{0} ? std::byte{0} : std::byte{1};
  }
  return storage.is_column_major ? with_axes_reversed(tensor) : tensor;
}

TensorType type_as_stored(const Storage& storage) {
  return storage.is_column_major ? reversed(storage.type) : storage.type;
}

/// Runs that lie close together are read in blocks, gaps included, to save system calls.
void read_runs(const Storage& storage, const Runs& runs, std::byte* into) {
  constexpr int64_t kBlock = 1 << 20;
  constexpr int64_t kLongestGap = 4096;
  const bool are_close = runs.count > 1 && runs.stride - runs.bytes <= kLongestGap;
  const int64_t together = are_close ? std::max<int64_t>(kBlock / runs.stride, 1) : 1;
  std::vector<std::byte> block;
  for (int64_t run = 0; run < runs.count; run += together) {
    const int64_t offset = storage.offset + runs.first + run * runs.stride;
    const int64_t count = std::min(together, runs.count - run);
    if (count == 1) {
      storage.source->read(offset, {into + run * runs.bytes, static_cast<size_t>(runs.bytes)});
      continue;
    }
    block.resize((count - 1) * runs.stride + runs.bytes);
    storage.source->read(offset, block);
    for (int64_t i = 0; i < count; ++i) std::memcpy(into + (run + i) * runs.bytes, &block[i * runs.stride], runs.bytes);
  }
}

std::vector<StoredTensor> open_folder(const std::string& path) {
  finish_publishing(path);
  std::vector<StoredTensor> tensors;
  for (const std::string& file_name : list_folder(path)) {
    const std::optional<std::string> name = name_of_npy_file(file_name);
    const std::string file = join_path(path, file_name);
    // A link to nothing is a result that a killed run had not yet published.
    if (name && path_exists(file))
      tensors.emplace_back(*name, file, [=] { return locate_npy(open_bytes(file), file); });
  }
  return tensors;
}

}  // namespace

struct StoredTensor::State {
  std::string name;
  std::string place;
  std::function<Storage()> locate;
  std::optional<Storage> storage;
};

StoredTensor::StoredTensor(std::string name, std::string place, std::function<Storage()> locate)
    : state_(std::make_shared<State>(State{std::move(name), std::move(place), std::move(locate)})) {}

const std::string& StoredTensor::name() const { return state_->name; }
const std::string& StoredTensor::place() const { return state_->place; }
const TensorType& StoredTensor::type() const { return storage().type; }

const Storage& StoredTensor::storage() const {
  if (state_->storage) return *state_->storage;
  Storage found = state_->locate();
  const TensorType& type = found.type;
  if (type.rank() > kLargestRank) fail("{} has {} axes, and the limit is {}", place(), type.rank(), kLargestRank);
  if (!is_addressable(type)) fail("{} is damaged: {} is too large for any file", place(), to_string(type));
  if (const int64_t held = found.source->size() - found.offset; held < type.bytes()) {
    fail("{} is cut short: {} takes {} bytes, and it holds {}", place(), to_string(type), type.bytes(), held);
  }
  return state_->storage.emplace(std::move(found));
}

HostTensor StoredTensor::read() const {
  const Storage& stored = storage();
  const bool is_ready = !stored.is_byte_swapped && !stored.is_column_major && type().dtype != DType::Bool &&
                        (stored.is_mapped_unaligned || stored.offset % bytes_of(type().dtype) == 0);
  if (is_ready && type().bytes() >= kSmallestMapped) {
    if (auto mapped = stored.source->map(stored.offset, type().bytes())) return {type(), std::move(mapped)};
  }
  HostTensor tensor(type_as_stored(stored));
  stored.source->read(stored.offset, bytes_in(tensor));
  return normalised(std::move(tensor), stored);
}

HostTensor StoredTensor::read_slice(int axis, int64_t start, int64_t length) const {
  const Storage& stored = storage();
  const int stored_axis = stored.is_column_major ? type().rank() - 1 - axis : axis;
  TensorType part = type_as_stored(stored);
  const Runs runs = Runs::of(part, stored_axis, start, length);
  part.shape[stored_axis] = length;
  HostTensor tensor(part);
  read_runs(stored, runs, tensor.mutable_data());
  return normalised(std::move(tensor), stored);
}

TensorFile open_tensors(const std::string& path) {
  if (is_folder(path)) return {true, open_folder(path)};
  const std::shared_ptr<ByteSource> source = open_bytes(path);
  const std::string start = source->text(0, std::ssize(kNpyMagic));
  if (start == kNpyMagic) return {false, {StoredTensor("", path, [=] { return locate_npy(source, path); })}};
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return {true, open_npz(path)};
  if (auto tensors = open_safetensors(source, path)) return {true, std::move(*tensors)};
  if (start.empty()) fail("{} is empty", path);
  if (start == "versio") fail("{} is a Git LFS pointer; fetch its content with git lfs pull", path);
  if (start.starts_with('\x80')) fail("{} is a Python pickle; save its tensors as .npz or .safetensors", path);
  fail("{} is not an .npy, .npz or .safetensors file", path);
}

}  // namespace tjit
