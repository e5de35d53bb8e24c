#include "core/runtime/cache.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "core/runtime/environment.hpp"
#include "core/support/error.hpp"
#include "core/support/file.hpp"

namespace tjit {
namespace {

/// The folder may hold a user's own files too, and only names that end so are ever removed.
constexpr std::string_view kSuffix = ".tjit-cache";

std::optional<struct stat> status_of(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return status;
}

bool is_trusted(const std::string& path) {
  const std::optional<struct stat> status = status_of(path);
  if (!status || (status->st_uid != geteuid() && status->st_uid != 0)) return false;
  // Many systems give each user a group of their own, with the same number, and let it write.
  const bool group_is_private = status->st_gid == getegid() && getegid() == geteuid();
  return (status->st_mode & (group_is_private ? S_IWOTH : S_IWOTH | S_IWGRP)) == 0;
}

}  // namespace

Cache::Cache(std::string folder, int64_t capacity) : folder_(std::move(folder)), capacity_(capacity) {}

Cache Cache::from_environment() {
  for (const auto& [variable, below] :
       {std::pair("TJIT_CACHE_DIR", ""), {"XDG_CACHE_HOME", "/tjit"}, {"HOME", "/.cache/tjit"}}) {
    if (const std::string base = environment_variable(variable); !base.empty()) return Cache(base + below);
  }
  return {};
}

std::string Cache::path_of(const std::string& key) const { return join_path(folder_, key).append(kSuffix); }

std::optional<std::string> Cache::find(const std::string& key) const {
  try {
    if (is_trusted(folder_) && is_trusted(path_of(key))) return try_read_file(path_of(key));
  } catch (const Error&) {
    // An entry that cannot be read is built again.
  }
  return std::nullopt;
}

void Cache::store(const std::string& key, std::string_view content) const {
  try {
    if (!folder_.empty() && !path_exists(folder_)) {
      make_folder(folder_);
      chmod(folder_.c_str(), S_IRWXU);
    }
    if (!is_trusted(folder_)) return;
    write_file(path_of(key), content);
    chmod(path_of(key).c_str(), S_IRUSR | S_IWUSR);
    // Keys are hashes, so this looks over the folder at one store in sixteen.
    if (key.starts_with('0')) trim();
  } catch (const Error&) {
    // A full or read-only disk costs only time.
  }
}

void Cache::trim() const {
  struct Entry {
    std::string path;
    int64_t bytes;
    time_t used;
  };
  std::vector<Entry> entries;
  for (const std::string& name : list_folder(folder_)) {
    std::string path = join_path(folder_, name);
    const std::optional<struct stat> status = name.ends_with(kSuffix) ? status_of(path) : std::nullopt;
    if (status) entries.push_back({std::move(path), status->st_size, std::max(status->st_atime, status->st_mtime)});
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  int64_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.bytes;
    if (total > capacity_) unlink(entry.path.c_str());
  }
}

std::string file_identity(const std::string& path) {
  const std::optional<struct stat> status = status_of(path);
  if (!status) return "";
  return fmt::format("{} {} {}.{}", path, status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
}

}  // namespace tjit
