// Preloaded into tjit, this gives it the troubles that a test could otherwise arrange only with mounts or privileges.
//
//   MISHAP=full, read-only or kill   strikes at the changes to any path that holds the word "fragile"
//   MISHAP_AFTER=N                   lets the first N of those changes through
//   MISHAP=foreign                   makes such paths belong to another user
//   MISHAP_NO_LINKS=1                refuses links, as FAT does
//   MISHAP_SYSTEM=FOLDER             stands for the root, in the paths of control groups

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#define REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

namespace {

using Path = std::array<char, PATH_MAX>;

/// The C compiler is spared.
[[gnu::constructor]] void leave_the_environment() { unsetenv("LD_PRELOAD"); }

std::string_view setting(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool is_fragile(std::string_view path) { return path.find("fragile") != std::string_view::npos; }

Path path_of(int descriptor) {
  Path link{};
  Path path{};
  std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", descriptor);
  return readlink(link.data(), path.data(), path.size() - 1) > 0 ? path : Path{};
}

enum class Change { Grows, Links, Rearranges };

/// Whether the call is to fail, and then errno says why.
bool strikes(const char* path, Change change) {
  static std::atomic<int> changes = 0;
  const auto with = [](int error) {
    errno = error;
    return true;
  };
  if (!is_fragile(path)) return false;
  if (change == Change::Links && !setting("MISHAP_NO_LINKS").empty()) return with(EPERM);
  if (changes++ < std::atoi(setting("MISHAP_AFTER").data())) return false;
  const std::string_view mishap = setting("MISHAP");
  if (mishap == "kill") std::raise(SIGKILL);
  if (mishap == "read-only") return with(EROFS);
  return mishap == "full" && change != Change::Rearranges && with(ENOSPC);
}

}  // namespace

extern "C" {

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  if ((flags & O_CREAT) != 0 && strikes(path, Change::Grows)) return -1;
  const bool is_moved = std::string_view(path).find("/cgroup") != std::string_view::npos;
  Path moved{};
  std::snprintf(moved.data(), moved.size(), "%s%s", is_moved ? setting("MISHAP_SYSTEM").data() : "", path);
  return REAL(open)(moved.data(), flags, mode);
}

ssize_t pwrite(int descriptor, const void* bytes, size_t count, off_t offset) {
  return strikes(path_of(descriptor).data(), Change::Grows) ? -1 : REAL(pwrite)(descriptor, bytes, count, offset);
}

int mkdir(const char* path, mode_t mode) noexcept {
  return strikes(path, Change::Grows) ? -1 : REAL(mkdir)(path, mode);
}

int symlink(const char* target, const char* path) noexcept {
  return strikes(path, Change::Links) ? -1 : REAL(symlink)(target, path);
}

int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) noexcept {
  return strikes(to, Change::Links) ? -1 : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

int rename(const char* from, const char* to) noexcept {
  return strikes(to, Change::Rearranges) ? -1 : REAL(rename)(from, to);
}

int fstat(int descriptor, struct stat* status) noexcept {
  const int result = REAL(fstat)(descriptor, status);
  if (result == 0 && setting("MISHAP") == "foreign" && is_fragile(path_of(descriptor).data()))
    status->st_uid = geteuid() + 1;
  return result;
}

}  // extern "C"
