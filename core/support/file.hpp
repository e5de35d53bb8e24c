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

/// Who may use a new file or folder: those whom the umask allows, or its owner alone.
enum class Access : bool { Usual, Private };

/// An open file or folder. Every failure names it.
class File {
 public:
  static File open(const std::string& path);
  static std::optional<File> try_open(const std::string& path);
  /// A new, empty file. Failures name `shown_as`, which is what a temporary will become.
  static File create(const std::string& path, const std::string& shown_as, Access access = Access::Usual);
  /// A new, empty file that has no name.
  static File in_memory(const std::string& shown_as);
  static File open_for_writing(const std::string& path, const std::string& shown_as);

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const std::string& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  /// By which this process can open it again, even if it has no name.
  std::string path_while_open() const;
  /// When it was opened. Nothing for a pipe or a device.
  std::optional<int64_t> size() const;
  /// Whether only this user and the superuser can change it.
  bool is_trusted() const;
  /// Fails if it has been written to since it was opened.
  void require_unchanged() const;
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
  /// What a write changes.
  struct Stamp {
    int64_t bytes = 0;  ///< Or -1, for a pipe or a device.
    int64_t seconds = 0;
    int64_t nanoseconds = 0;
    bool operator==(const Stamp&) const = default;
  };

  File(int descriptor, std::string path) : descriptor_(descriptor), path_(std::move(path)), opened_(stamp()) {}
  Stamp stamp() const;

  int descriptor_;
  std::string path_;
  Stamp opened_;
};

inline std::span<const std::byte> bytes_of_text(std::string_view text) { return std::as_bytes(std::span(text)); }

std::string read_file(const std::string& path);
/// Nothing if the file cannot be opened.
std::optional<std::string> try_read_file(const std::string& path);
/// Writes a temporary and renames it, so that readers see the old content or the new.
void write_file(const std::string& path, std::string_view content, Access access = Access::Usual);

bool path_exists(const std::string& path);
bool is_folder(const std::string& path);
/// Also its parents, if they are missing, which get the usual access.
void make_folder(const std::string& path, Access access = Access::Usual);
/// The names in a folder, sorted.
std::vector<std::string> list_folder(const std::string& path);
/// Removes a file, or a folder with all that it holds, as far as it can.
void remove_tree(const std::string& path) noexcept;
/// "" for a bare name.
std::string folder_of(const std::string& path);
/// `name` itself if it is absolute or `folder` is empty.
std::string join_path(const std::string& folder, std::string_view name);

inline constexpr std::string_view kTemporaryPrefix = ".tjit-";
/// A name that starts with that, and that no other process or call gets.
std::string temporary_name();

}  // namespace tjit
