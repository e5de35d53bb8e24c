#include "core/support/file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <utility>

#include "core/support/error.hpp"
#include "core/support/pipes.hpp"

namespace tjit {
namespace {

[[noreturn]] void fail_with(std::error_code code, std::string_view action, const std::string& path) {
  const int number = code.value();
  const bool lacks_disk = number == ENOSPC || number == EDQUOT || number == EFBIG;
  const bool is_machine =
      lacks_disk || number == ENOMEM || number == EIO || number == EMFILE || number == ENFILE || number == EPIPE;
  throw Error(
      is_machine ? ExitStatus::Unavailable : ExitStatus::BadInput,
      fmt::format("cannot {} {}: {}{}", action, path, code.message(), lacks_disk ? " (out of disk space)" : ""));
}

/// A model's tensors may be more files than the usual soft limit allows, so that is raised as they near it.
int open_descriptor(const std::string& path, int flags, Access access = Access::Usual) {
  constexpr int kMany = 128;
  const int descriptor = ::open(system_path(path), flags | O_CLOEXEC, access == Access::Private ? 0600 : 0666);
  if (rlimit limit{}; descriptor >= kMany && getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
  return descriptor;
}

struct stat status_of(int descriptor, const std::string& path) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) fail_with_errno("read", path);
  return status;
}

}  // namespace

void fail_with_errno(std::string_view action, const std::string& path) {
  fail_with({errno, std::generic_category()}, action, path);
}

std::optional<File> File::try_open(const std::string& path) {
  const int descriptor = open_descriptor(path, O_RDONLY);
  if (descriptor < 0) return std::nullopt;
  return File(descriptor, path);
}

File File::open(const std::string& path) {
  std::optional<File> file = try_open(path);
  if (!file) fail_with_errno("open", path);
  return std::move(*file);
}

File File::create(const std::string& path, const std::string& shown_as, Access access) {
  const int descriptor = open_descriptor(path, O_WRONLY | O_CREAT | O_EXCL, access);
  if (descriptor < 0) fail_with_errno("write", shown_as);
  return {descriptor, shown_as};
}

File File::in_memory(const std::string& shown_as) {
  const int descriptor = memfd_create("tjit", MFD_CLOEXEC);
  if (descriptor < 0) fail_with_errno("make room for", shown_as);
  return {descriptor, shown_as};
}

File File::open_for_writing(const std::string& path, const std::string& shown_as) {
  const int descriptor = open_descriptor(path, O_WRONLY);
  if (descriptor < 0) fail_with_errno("write", shown_as);
  return {descriptor, shown_as};
}

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)), opened_(other.opened_) {}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(path_, other.path_);
  std::swap(opened_, other.opened_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::string File::path_while_open() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

std::optional<int64_t> File::size() const { return opened_.bytes >= 0 ? std::optional(opened_.bytes) : std::nullopt; }

File::Stamp File::stamp() const {
  const struct stat status = status_of(descriptor_, path_);
  return {S_ISREG(status.st_mode) ? status.st_size : -1, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

bool File::is_trusted() const {
  const struct stat status = status_of(descriptor_, path_);
  if (status.st_uid != geteuid() && status.st_uid != 0) return false;
  // Many systems give each user a group of their own, with the same number, and let it write.
  const bool group_is_private = status.st_gid == getegid() && getegid() == geteuid() && geteuid() != 0;
  return (status.st_mode & (group_is_private ? S_IWOTH : S_IWOTH | S_IWGRP)) == 0;
}

void File::require_unchanged() const {
  if (stamp() != opened_) fail("{} changed during the run", path_);
}

std::string File::read_all(size_t limit) const {
  constexpr size_t kSpare = 4096;
  std::string content;
  content.resize(std::min<size_t>(size().value_or(0), limit) + kSpare);
  for (size_t filled = 0;;) {
    const ssize_t count = ::read(descriptor_, content.data() + filled, content.size() - filled);
    if (count < 0 && errno != EINTR) fail_with_errno("read", path_);
    filled += std::max<ssize_t>(count, 0);
    if (filled > limit) fail("{} is larger than the limit of {} bytes", path_, limit);
    if (count == 0 || filled == content.size()) content.resize(count == 0 ? filled : 2 * filled);
    if (count == 0) return content;
  }
}

void File::read(int64_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t count = pread(descriptor_, into.data(), into.size(), offset);
    if (count == 0) fail("{} is cut short: it ends after {} bytes", path_, stamp().bytes);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_with_errno("read", path_);
    into = into.subspan(count);
    offset += count;
  }
}

std::shared_ptr<std::byte> File::map(int64_t offset, int64_t bytes) const {
  const int64_t lead = offset % sysconf(_SC_PAGESIZE);
  const size_t length = lead + bytes;
  void* pages = mmap(nullptr, length, PROT_READ, MAP_PRIVATE, descriptor_, offset - lead);
  if (pages == MAP_FAILED) fail_with_errno("map", path_);
  return {static_cast<std::byte*>(pages) + lead, [=](std::byte*) { munmap(pages, length); }};
}

void File::write(int64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_with_errno("write", path_);
    bytes = bytes.subspan(count);
    offset += count;
  }
}

bool File::lock(bool wait) const { return TEMP_FAILURE_RETRY(flock(descriptor_, LOCK_EX | (wait ? 0 : LOCK_NB))) == 0; }

std::string read_file(const std::string& path) { return File::open(path).read_all(); }

std::optional<std::string> try_read_file(const std::string& path) {
  const std::optional<File> file = File::try_open(path);
  return file ? std::optional(file->read_all()) : std::nullopt;
}

void write_file(const std::string& path, std::string_view content, Access access) {
  const std::string temporary = join_path(folder_of(path), temporary_name());
  try {
    File::create(temporary, path, access).write(0, bytes_of_text(content));
    if (rename(temporary.c_str(), path.c_str()) != 0) fail_with_errno("write", path);
  } catch (const Error&) {
    unlink(temporary.c_str());
    throw;
  }
}

bool path_exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool is_folder(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

void make_folder(const std::string& path, Access access) {
  std::error_code code;
  const bool is_new = std::filesystem::create_directories(path, code);
  if (is_new && access == Access::Private) chmod(path.c_str(), S_IRWXU);
  if (code) fail_with(code, "make the folder", path);
}

std::vector<std::string> list_folder(const std::string& path) {
  std::vector<std::string> names;
  std::error_code code;
  for (std::filesystem::directory_iterator entry(path, code), end; !code && entry != end; entry.increment(code)) {
    names.push_back(entry->path().filename());
  }
  if (code) fail_with(code, "list", path);
  std::ranges::sort(names);
  return names;
}

void remove_tree(const std::string& path) noexcept {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

std::string folder_of(const std::string& path) { return std::filesystem::path(path).parent_path(); }

std::string join_path(const std::string& folder, std::string_view name) { return std::filesystem::path(folder) / name; }

std::string temporary_name() {
  // Process numbers repeat across containers that share a folder, hence the time.
  static std::atomic<int> count = 0;
  return fmt::format("{}{}-{:x}-{}", kTemporaryPrefix, getpid(),
                     std::chrono::system_clock::now().time_since_epoch().count(), count++);
}

}  // namespace tjit
