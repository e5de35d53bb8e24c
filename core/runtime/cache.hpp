#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tjit {

/// A folder of files by name, shared by any number of processes. It never fails a run: an entry that cannot be read or
/// written is a miss. As entries hold code, it ignores a folder or a file that another user could have written.
class Cache {
 public:
  static constexpr int64_t kDefaultCapacity = int64_t{1} << 30;

  struct Usage {
    int64_t entries = 0;
    int64_t bytes = 0;
  };

  /// Holds nothing.
  Cache() = default;
  explicit Cache(std::string folder, int64_t capacity = kDefaultCapacity);
  /// $TJIT_CACHE_DIR, else $XDG_CACHE_HOME/tjit, else ~/.cache/tjit, with the capacity in $TJIT_CACHE_LIMIT.
  static Cache from_environment();

  /// `key` is 32 hexadecimal digits.
  std::optional<std::string> find(const std::string& key) const;
  /// Publishes by renaming, so that readers see all of an entry or none.
  void store(const std::string& key, std::string_view content) const;
  /// Removes the entries that were used longest ago, until the rest fit its capacity, and what killed writers left.
  void trim() const;

  const std::string& folder() const { return folder_; }
  int64_t capacity() const { return capacity_; }
  Usage usage() const;
  /// Removes every entry and nothing else, and gives what they took. This does fail, if one cannot be removed.
  Usage clear() const;
  /// Why nothing can be stored, if that is so.
  std::optional<std::string> obstacle() const;

 private:
  std::string path_of(const std::string& key) const;

  std::string folder_;
  int64_t capacity_ = 0;
};

/// Changes whenever the file is replaced or rewritten, for cache keys. Empty if there is no such file.
std::string file_identity(const std::string& path);

}  // namespace tjit
