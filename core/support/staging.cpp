#include "core/support/staging.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>

#include "core/support/error.hpp"

// One rename replaces only one file, so a set changes hands through a link. The staging folder holds the folders `new`
// and `old`, and a link `current` that starts at `old`.
//   1. Each old file gets a second name in `old`, and its own becomes a link to current/NAME. No content has changed.
//   2. One rename points `current` at `new`. All the content has changed.
//   3. Each link is replaced by the file that it leads to. No content changes.
// Where there are no links, a folder `decided` stands for step 2. The files then move one by one, and if the process
// stops among them, the next to come moves the rest.
namespace tjit {
namespace {

constexpr std::string_view kSuffix = ".staging";

std::string link_target(const std::string& path) {
  std::array<char, PATH_MAX> target{};
  return {target.data(),
          static_cast<size_t>(std::max<ssize_t>(readlink(path.c_str(), target.data(), target.size()), 0))};
}

/// Puts a link to `target` in the place of `path`, by way of `temporary`.
bool replace_with_link(const std::string& target, const std::string& temporary, const std::string& path) {
  return symlink(target.c_str(), temporary.c_str()) == 0 && rename(temporary.c_str(), path.c_str()) == 0;
}

void move_files(const std::string& from, const std::string& folder, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const std::string path = join_path(folder, name);
    if (rename(join_path(from, name).c_str(), path.c_str()) != 0) fail_with_errno("write", path);
  }
}

/// Step 3, from wherever the first two got to, and then the removal of the staging folder.
void settle(const std::string& folder, const std::string& staging_name) {
  const std::string staging = join_path(folder, staging_name);
  const std::string fresh = staging + "/new";
  const std::vector<std::string> names = is_folder(fresh) ? list_folder(fresh) : std::vector<std::string>();
  if (path_exists(staging + "/decided")) move_files(fresh, folder, names);
  for (const std::string& name : names) {
    const std::string path = join_path(folder, name);
    const std::string target = fmt::format("{}/current/{}", staging_name, name);
    if (link_target(path) != target || rename(join_path(folder, target).c_str(), path.c_str()) == 0) continue;
    if (errno != ENOENT) fail_with_errno("write", path);
    unlink(path.c_str());
  }
  remove_tree(staging);
}

/// In a folder such as /tmp, another user could plant one whose files would then replace this user's.
bool is_own_folder(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid();
}

std::vector<std::string> staging_names(const std::string& folder) {
  std::vector<std::string> names = list_folder(folder);
  std::erase_if(names, [&](const std::string& name) {
    return !name.starts_with(kTemporaryPrefix) || !name.ends_with(kSuffix) || !is_own_folder(join_path(folder, name));
  });
  return names;
}

/// Settles what killed processes left. No other process begins or publishes a set while the result stays open.
File take_turn(const std::string& folder) {
  File turn = File::open(folder);
  turn.lock(true);
  for (const std::string& name : staging_names(folder)) {
    const std::optional<File> staging = File::try_open(join_path(folder, name));
    if (staging && staging->lock(false)) settle(folder, name);
  }
  return turn;
}

}  // namespace

Staging::Staging(const std::string& folder)
    : folder_(folder.empty() ? "." : folder), name_(temporary_name().append(kSuffix)) {
  for (std::string path = folder_; !path.empty() && !path_exists(path); path = folder_of(path)) made_.push_back(path);
  if (!made_.empty()) make_folder(folder_);
  // Until the staging folder is locked, another process would take it as abandoned.
  const File turn = take_turn(folder_);
  const std::string staging = join_path(folder_, name_);
  if (mkdir(staging.c_str(), 0777) != 0 || mkdir(path_of("").c_str(), 0777) != 0) fail_with_errno("write in", folder_);
  in_use_ = File::open(staging);
  in_use_->lock(true);
}

Staging::~Staging() {
  try {
    settle(folder_, name_);
  } catch (const Error&) {
    // The links still lead to a whole set, and the next run settles them.
    return;
  }
  for (const std::string& path : made_) rmdir(path.c_str());
}

std::string Staging::path_of(std::string_view name) const { return fmt::format("{}/{}/new/{}", folder_, name_, name); }

/// Steps 1 and 2. False, with no content changed, if the file system cannot do them.
bool Staging::redirect(const std::vector<std::string>& names) const {
  const std::string staging = join_path(folder_, name_);
  if (mkdir((staging + "/old").c_str(), 0777) != 0 || symlink("old", (staging + "/current").c_str()) != 0) return false;
  for (const std::string& name : names) {
    const std::string path = join_path(folder_, name);
    const std::string kept = fmt::format("{}/old/{}", staging, name);
    if (linkat(AT_FDCWD, path.c_str(), AT_FDCWD, kept.c_str(), AT_SYMLINK_FOLLOW) != 0 && errno != ENOENT) return false;
    if (!replace_with_link(fmt::format("{}/current/{}", name_, name), staging + "/link", path)) return false;
  }
  return replace_with_link("new", staging + "/link", staging + "/current");
}

void Staging::publish(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (is_folder(join_path(folder_, name))) fail("cannot write {}: it is a folder", join_path(folder_, name));
  }
  const File turn = take_turn(folder_);
  if (names.size() > 1 && !redirect(names) && mkdir((join_path(folder_, name_) + "/decided").c_str(), 0777) != 0)
    fail_with_errno("write in", folder_);
  made_.clear();
  move_files(path_of(""), folder_, names);
}

void finish_publishing(const std::string& folder) {
  for (const std::string& name : staging_names(folder)) {
    if (path_exists(join_path(folder, name) + "/decided")) take_turn(folder);
  }
}

}  // namespace tjit
