#include "core/support/pipes.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <map>

#include "core/support/error.hpp"
#include "core/support/file.hpp"
#include "core/support/machine.hpp"
#include "core/support/text.hpp"

namespace tjit {
namespace {

struct Copy {
  File file;
  std::string path;
};

std::map<std::string, Copy> copies;

/// Gives `take` each block that is left to read.
void for_each_block(int descriptor, const std::string& path, auto take) {
  std::vector<std::byte> block(size_t{1} << 18);
  while (const ssize_t count = TEMP_FAILURE_RETRY(read(descriptor, block.data(), block.size()))) {
    if (count < 0) fail_with_errno("read", path);
    take(std::span(block).first(count));
  }
}

void keep_copy(int descriptor, const std::string& path, int64_t limit) {
  limit = std::min(limit, free_memory() / 2);
  File copy = File::in_memory(path);
  int64_t filled = 0;
  for_each_block(descriptor, path, [&](std::span<const std::byte> block) {
    if (filled + std::ssize(block) > limit)
      unavailable("{} holds more than the {} that can be kept in memory; name a file", path, size_in_words(limit));
    copy.write(filled, block);
    filled += std::ssize(block);
  });
  std::string link = copy.path_while_open();
  copies.emplace(path, Copy{std::move(copy), std::move(link)});
}

}  // namespace

bool spool(const std::string& path, int64_t limit) {
  if (copies.contains(path)) return true;
  struct stat status {};
  if (path == kStandardInput) {
    const bool is_whole_file =
        fstat(STDIN_FILENO, &status) == 0 && S_ISREG(status.st_mode) && lseek(STDIN_FILENO, 0, SEEK_CUR) == 0;
    if (!is_whole_file) keep_copy(STDIN_FILENO, path, limit);
    return true;
  }
  if (stat(path.c_str(), &status) != 0 || !S_ISFIFO(status.st_mode)) return false;
  keep_copy(File::open(path).descriptor(), path, limit);
  return true;
}

const char* system_path(const std::string& path) {
  if (const auto copy = copies.find(path); copy != copies.end()) return copy->second.path.c_str();
  return path == kStandardInput ? "/proc/self/fd/0" : path.c_str();
}

void send_to_standard_output(const File& file) {
  for_each_block(file.descriptor(), file.path(), [](std::span<const std::byte> block) {
    if (std::fwrite(block.data(), block.size(), 1, stdout) != 1) fail_with_errno("write to", "standard output");
  });
}

void reserve_standard_streams() {
  int descriptor = 0;
  while (descriptor >= 0 && descriptor <= STDERR_FILENO) descriptor = open("/dev/null", O_RDONLY);
  close(descriptor);
}

}  // namespace tjit
