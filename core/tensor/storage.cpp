#include "core/tensor/storage.hpp"

#include <algorithm>
#include <cstring>

#include "core/support/error.hpp"
#include "core/support/mapped_files.hpp"
#include "core/support/pipes.hpp"

namespace tjit {
namespace {

class FileBytes final : public ByteSource {
 public:
  explicit FileBytes(File file) : file_(std::make_shared<File>(std::move(file))) {}

  int64_t size() const override { return file_->size().value_or(0); }
  void read(int64_t offset, std::span<std::byte> into) override {
    file_->read(offset, into);
    file_->require_unchanged();
  }
  std::shared_ptr<std::byte> map(int64_t offset, int64_t bytes) override { return map_file(file_, offset, bytes); }

 private:
  std::shared_ptr<const File> file_;
};

class MemoryBytes final : public ByteSource {
 public:
  explicit MemoryBytes(std::string content) : content_(std::move(content)) {}

  int64_t size() const override { return std::ssize(content_); }
  void read(int64_t offset, std::span<std::byte> into) override {
    std::memcpy(into.data(), content_.data() + offset, into.size());
  }

 private:
  std::string content_;
};

}  // namespace

std::string ByteSource::text(int64_t offset, int64_t length) {
  std::string text(std::clamp<int64_t>(size() - offset, 0, length), '\0');
  if (!text.empty()) read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

std::shared_ptr<ByteSource> open_bytes(const std::string& path) {
  // One read of a small file costs less than one for each part, and frees its descriptor.
  constexpr int64_t kLargestSmall = 64 << 10;
  spool(path);
  File file = File::open(path);
  if (!file.size()) fail("cannot read {}: it is a folder or a device", path);
  if (file.size() > kLargestSmall) return std::make_shared<FileBytes>(std::move(file));
  return hold_bytes(file.read_all());
}

std::shared_ptr<ByteSource> hold_bytes(std::string content) {
  return std::make_shared<MemoryBytes>(std::move(content));
}

Runs Runs::of(const TensorType& whole, int axis, int64_t start, int64_t length) {
  ensure(start >= 0 && length >= 0 && start + length <= whole.shape.at(axis), "a slice leaves its tensor");
  const int64_t step = strides_of(whole.shape)[axis] * bytes_of(whole.dtype);
  const int64_t count = element_count({whole.shape.begin(), whole.shape.begin() + axis});
  return {step * length == 0 ? 0 : count, step * length, step * start, step * whole.shape[axis]};
}

}  // namespace tjit
