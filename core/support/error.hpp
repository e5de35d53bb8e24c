#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "core/support/format.hpp"

namespace tjit {

enum class ExitStatus { Success = 0, Mismatch = 1, BadInput = 2, Unavailable = 3, Bug = 70 };

/// Every failure that tjit reports. The message is a sentence for the user, without an "error:" prefix.
class Error : public std::runtime_error {
 public:
  Error(ExitStatus status, const std::string& message) : std::runtime_error(message), status_(status) {}
  ExitStatus status() const { return status_; }

 private:
  ExitStatus status_;
};

/// The user's command, graph or data is at fault.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ExitStatus::BadInput, fmt::format(format, std::forward<Args>(args)...));
}

/// The machine lacks something: a GPU, a compiler, memory or disk.
template <class... Args>
[[noreturn]] void unavailable(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ExitStatus::Unavailable, fmt::format(format, std::forward<Args>(args)...));
}

/// tjit itself is at fault.
[[noreturn]] void bug(std::string_view what);

inline void ensure(bool invariant, std::string_view what) {
  if (!invariant) bug(what);
}

}  // namespace tjit
