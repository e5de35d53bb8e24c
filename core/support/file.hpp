#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tjit {

/// Throws "cannot ACTION PATH: REASON" for errno. A full disk or a lack of memory is the machine's fault, and anything
/// else the user's.
[[noreturn]] void fail_with_errno(std::string_view action, const std::string& path);

/// An open file or folder. Every failure names it.
class File {
 public:
  static File open(const std::string& path);
  static std::optional<File> try_open(const std::string& path);
  /// A new, empty file. Failures name `shown_as`, which is what a temporary will become.
  static File create(const std::string& path, const std::string& shown_as);
  static File open_for_writing(const std::string& path, const std::string& shown_as);

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const std::string& path() const { return path_; }
  /// Nothing for a pipe or a device.
  std::optional<int64_t> size() const;
  /// Everything from the current position on, which is an error if it exceeds `limit`. Works on pipes.
  std::string read_all(size_t limit = SIZE_MAX) const;
  /// Fills `into`, or fails because the file is too short.
  void read(int64_t offset, std::span<std::byte> into) const;
  /// Read-only bytes that outlive this object.
  std::shared_ptr<std::byte> map(int64_t offset, int64_t bytes) const;
  void write(int64_t offset, std::span<const std::byte> bytes) const;
  /// An advisory lock, held until the file is closed. False if another process has it and `wait` is false.
  bool lock(bool wait) const;

 private:
  File(int descriptor, std::string path) : descriptor_(descriptor), path_(std::move(path)) {}

  int descriptor_;
  std::string path_;
};

inline std::span<const std::byte> bytes_of_text(std::string_view text) { return std::as_bytes(std::span(text)); }

std::string read_file(const std::string& path);
/// Nothing if the file cannot be opened.
std::optional<std::string> try_read_file(const std::string& path);
/// Writes a temporary and renames it, so that readers see the old content or the new.
void write_file(const std::string& path, std::string_view content);

bool path_exists(const std::string& path);
bool is_folder(const std::string& path);
/// Also its parents, if they are missing.
void make_folder(const std::string& path);
/// The names in a folder, sorted.
std::vector<std::string> list_folder(const std::string& path);
/// Removes a file, or a folder with all that it holds, as far as it can.
void remove_tree(const std::string& path) noexcept;
/// "" for a bare name.
std::string folder_of(const std::string& path);
/// `name` itself if it is absolute or `folder` is empty.
std::string join_path(const std::string& folder, std::string_view name);
/// A name for a temporary that starts with ".tjit-" and that no other process or call gets.
std::string temporary_name();

}  // namespace tjit
