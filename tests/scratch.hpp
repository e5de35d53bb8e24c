#pragma once

#include <cstdlib>
#include <string>

#include "core/support/file.hpp"
#include "core/support/source.hpp"

namespace tjit {

/// A folder for one test, removed afterwards.
class Scratch {
 public:
  Scratch() {
    const char* base = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe)
    folder_ = join_path(base != nullptr ? base : "/tmp", temporary_name().substr(1));
    make_folder(folder_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { remove_tree(folder_); }

  const std::string& folder() const { return folder_; }
  std::string operator/(std::string_view name) const { return join_path(folder_, name); }

  /// Writes a file and gives its path.
  std::string write(std::string_view name, std::string_view content) const {
    write_file(*this / name, content);
    return *this / name;
  }

  /// The message of the error that `action` raises, without this folder in its paths. Any status but `expected`, or no
  /// error at all, gives a text that says so.
  std::string error_of(auto action, ExitStatus expected = ExitStatus::BadInput) const {
    try {
      action();
    } catch (const Error& error) {
      if (error.status() != expected) return fmt::format("exit status {}", static_cast<int>(error.status()));
      std::string message = error.what();
      for (size_t at = 0; (at = message.find(folder_ + '/')) != std::string::npos;)
        message.erase(at, folder_.size() + 1);
      return message;
    }
    return "no error";
  }

 private:
  std::string folder_;
};

}  // namespace tjit
