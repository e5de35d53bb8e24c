#pragma once

#include <cstdint>
#include <string>

/// A pipe can be read only once and only forwards, while files are mapped, read in parts, and opened again.
namespace tjit {

class File;

/// Paths that stand for the process's own streams.
inline constexpr const char* kStandardInput = "<stdin>";
inline constexpr const char* kStandardOutput = "<stdout>";

/// If `path` is a pipe or standard input, makes it serve as a file from now on, and says so. For that it is read to its
/// end, into memory, and it may hold neither more than `limit` bytes nor more than half of what is free.
/// No other thread may be opening files meanwhile.
bool spool(const std::string& path, int64_t limit = INT64_MAX);
/// The path to give to the system or to a library: that of the copy, if there is one.
const char* system_path(const std::string& path);

void send_to_standard_output(const File& file);
/// Fills the places of standard streams that are closed, or what is printed would land in the next file to be opened.
void reserve_standard_streams();

}  // namespace tjit
