#include "core/support/mapped_files.hpp"

#include <list>
#include <mutex>

namespace tjit {
namespace {

struct Mapping {
  std::shared_ptr<const File> file;
  std::shared_ptr<std::byte> start;
  int64_t bytes;
};

/// Nothing touches mapped bytes while it holds the mutex, so a fault's handler can take it.
std::mutex mutex;
std::list<Mapping> mappings;

}  // namespace

std::shared_ptr<std::byte> map_file(const std::shared_ptr<const File>& file, int64_t offset, int64_t bytes) {
  file->require_unchanged();
  std::unique_lock lock(mutex);
  const auto mapping = mappings.insert(mappings.end(), {file, file->map(offset, bytes), bytes});
  lock.unlock();
  return {mapping->start.get(), [mapping](std::byte*) {
            const std::scoped_lock relock(mutex);
            mappings.erase(mapping);
          }};
}

void require_mapped_files_unchanged() {
  const std::scoped_lock lock(mutex);
  const File* previous = nullptr;
  for (const Mapping& mapping : mappings) {
    if (mapping.file.get() != previous) mapping.file->require_unchanged();
    previous = mapping.file.get();
  }
}

const char* mapped_file_at(const void* address) {
  const std::scoped_lock lock(mutex);
  for (const auto& [file, start, bytes] : mappings) {
    if (address >= start.get() && address < start.get() + bytes) return file->path().c_str();
  }
  return nullptr;
}

}  // namespace tjit
