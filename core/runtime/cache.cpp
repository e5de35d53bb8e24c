#include "core/runtime/cache.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <ctime>
#include <vector>

#include "core/support/environment.hpp"
#include "core/support/error.hpp"
#include "core/support/file.hpp"
#include "core/support/text.hpp"

namespace tjit {
namespace {

/// The folder may hold a user's own files too, and only names that end so are ever removed.
constexpr std::string_view kSuffix = ".tjit-cache";
constexpr int64_t kEntriesInALargeCache = 1000;
constexpr time_t kSecondsToWrite = 600;

std::optional<struct stat> status_of(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return status;
}

/// What is judged is the open file, whatever happens to its path meanwhile.
std::optional<File> open_trusted(const std::string& path) {
  std::optional<File> file = File::try_open(path);
  return file && file->is_trusted() ? std::move(file) : std::nullopt;
}

struct Entry {
  std::string path;
  int64_t bytes;
  int64_t used;  ///< When it was last read or written, in nanoseconds.
};

int64_t nanoseconds_of(timespec time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

/// The most recently used first.
std::vector<Entry> entries_in(const std::string& folder) {
  std::vector<Entry> entries;
  if (!is_folder(folder)) return entries;
  for (const std::string& name : list_folder(folder)) {
    std::string path = join_path(folder, name);
    const std::optional<struct stat> status = name.ends_with(kSuffix) ? status_of(path) : std::nullopt;
    if (!status) continue;
    const int64_t used = std::max(nanoseconds_of(status->st_atim), nanoseconds_of(status->st_mtim));
    entries.push_back({std::move(path), status->st_size, used});
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  return entries;
}

/// A writer that is killed leaves its temporary behind. One that is still at work loses only its entry.
void remove_temporaries(const std::string& folder, time_t least_age) {
  if (!is_folder(folder)) return;
  for (const std::string& name : list_folder(folder)) {
    const std::string path = join_path(folder, name);
    const std::optional<struct stat> status = name.starts_with(kTemporaryPrefix) ? status_of(path) : std::nullopt;
    if (status && std::time(nullptr) - status->st_mtime >= least_age) unlink(path.c_str());
  }
}

}  // namespace

Cache::Cache(std::string folder, int64_t capacity) : folder_(std::move(folder)), capacity_(capacity) {}

Cache Cache::from_environment() {
  const std::string limit = environment_variable("TJIT_CACHE_LIMIT");
  const int64_t capacity = limit.empty() ? kDefaultCapacity : parse_size(limit, "TJIT_CACHE_LIMIT");
  for (const auto& [variable, below] :
       {std::pair("TJIT_CACHE_DIR", ""), {"XDG_CACHE_HOME", "/tjit"}, {"HOME", "/.cache/tjit"}}) {
    if (const std::string base = environment_variable(variable); !base.empty()) return Cache(base + below, capacity);
  }
  return {};
}

std::string Cache::path_of(const std::string& key) const { return join_path(folder_, key).append(kSuffix); }

std::optional<std::string> Cache::find(const std::string& key) const {
  try {
    const std::optional<struct stat> status = open_trusted(folder_) ? status_of(path_of(key)) : std::nullopt;
    // Opening a pipe would wait for ever.
    const std::optional<File> entry = status && S_ISREG(status->st_mode) ? open_trusted(path_of(key)) : std::nullopt;
    if (entry) return entry->read_all();
  } catch (const Error&) {
    // An entry that cannot be read is built again.
  }
  return std::nullopt;
}

void Cache::store(const std::string& key, std::string_view content) const {
  try {
    if (!folder_.empty()) make_folder(folder_, Access::Private);
    if (!open_trusted(folder_)) return;
    write_file(path_of(key), content, Access::Private);
    // Keys are hashes, so this looks over the folder at one store in sixteen, and after any that is large beside it.
    if (key.starts_with('0') || std::ssize(content) > capacity_ / kEntriesInALargeCache) trim();
  } catch (const Error&) {
    // A full or read-only disk costs only time.
  }
}

void Cache::trim() const {
  int64_t total = 0;
  for (const Entry& entry : entries_in(folder_)) {
    // One that could never fit must not push out the others.
    if (entry.bytes <= capacity_) total += entry.bytes;
    if (entry.bytes > capacity_ || total > capacity_) unlink(entry.path.c_str());
  }
  remove_temporaries(folder_, kSecondsToWrite);
}

Cache::Usage Cache::usage() const {
  Usage usage;
  for (const Entry& entry : entries_in(folder_)) usage = {usage.entries + 1, usage.bytes + entry.bytes};
  return usage;
}

Cache::Usage Cache::clear() const {
  const Usage before = usage();
  for (const Entry& entry : entries_in(folder_)) {
    if (unlink(entry.path.c_str()) != 0 && errno != ENOENT)
      unavailable("cannot remove {}: {}", entry.path, std::strerror(errno));
  }
  remove_temporaries(folder_, 0);
  return before;
}

std::optional<std::string> Cache::obstacle() const {
  if (folder_.empty()) return "none of TJIT_CACHE_DIR, XDG_CACHE_HOME and HOME is set";
  std::string nearest = folder_;
  while (!nearest.empty() && !path_exists(nearest)) nearest = folder_of(nearest);
  if (nearest.empty()) nearest.push_back('.');
  if (!is_folder(nearest)) return fmt::format("{} is not a folder", nearest);
  if (access(nearest.c_str(), W_OK) != 0) return fmt::format("{} cannot be written: {}", nearest, std::strerror(errno));
  if (nearest == folder_ && !open_trusted(folder_)) return fmt::format("another user can write to {}", folder_);
  return std::nullopt;
}

std::string file_identity(const std::string& path) {
  const std::optional<struct stat> status = status_of(path);
  if (!status) return "";
  return fmt::format("{} {} {}.{}", path, status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
}

}  // namespace tjit
