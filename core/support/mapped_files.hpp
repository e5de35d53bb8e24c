#pragma once

#include <cstddef>
#include <memory>

#include "core/support/file.hpp"

/// Kernels read large inputs where they lie in their files, so a file that changes would change or end the run.
namespace tjit {

/// Read-only bytes of a file, which is watched for as long as they live.
std::shared_ptr<std::byte> map_file(const std::shared_ptr<const File>& file, int64_t offset, int64_t bytes);

/// Fails if a file that is mapped has been written to since it was opened.
void require_mapped_files_unchanged();

/// The path of the file that is mapped there, or null. It serves the handler of a fault at that address.
const char* mapped_file_at(const void* address);

}  // namespace tjit
