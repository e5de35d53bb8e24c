#pragma once

#include <optional>
#include <string>

#include "app/profile.hpp"

namespace tjit::app {

/// A file in the Trace Event format, which Perfetto opens. With no path it does nothing.
class Trace {
 public:
  explicit Trace(std::string path) : path_(std::move(path)) {}

  /// One group of tracks, with a track for each stream.
  void add(const std::string& title, const Profile& profile);
  void write() const;

 private:
  void add_event(const Tree& event);

  std::string path_;
  std::string events_;
  int groups_ = 0;
  std::optional<double> epoch_;  ///< When the first group's first span starts.
};

}  // namespace tjit::app
