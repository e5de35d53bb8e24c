#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/graph/program.hpp"
#include "core/plan/plan.hpp"

namespace tjit::plan {

/// Rises whenever the bytes of a plan, or what the runtime makes of them, change, and when stored code may be wrong.
inline constexpr int kFormatVersion = 3;

/// A hash of all in a program that its plan depends on. That leaves out its data, its numbers of steps, and where its
/// definitions stand in the file.
std::string fingerprint(const Program& program);

/// The plan with its sources and binaries, sealed with the format version and `key`. It leaves out the origins, which
/// are the program's, and the streams and offsets, which are chosen when it is linked.
std::string serialise(const Plan& plan, std::string_view key);

/// Nothing if the bytes are damaged, or were written in another format or under another key.
std::optional<Plan> deserialise(std::string_view bytes, std::string_view key);

/// The key that a plan is sealed with.
std::string versioned(std::string_view key);

/// Appends a checksum of `content` and `key`.
std::string seal(std::string content, std::string_view key);
/// The content, if the checksum holds.
std::optional<std::string_view> unseal(std::string_view bytes, std::string_view key);

}  // namespace tjit::plan
