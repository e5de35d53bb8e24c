#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/tensor/result_writer.hpp"
#include "core/tensor/storage.hpp"
#include "core/tensor/stored_tensor.hpp"

/// What the readers and the writer need to know about each kind of file.
namespace tjit {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";
inline constexpr std::string_view kNpySuffix = ".npy";

/// Reads the header of an .npy file. Errors name `place`.
Storage locate_npy(std::shared_ptr<ByteSource> source, const std::string& place);
/// The type must be one that NumPy has.
std::string npy_header(const TensorType& type);
/// NAME.npy, with the characters that could lead out of a folder written as %XX.
std::string npy_file_name(std::string_view name);
/// The inverse, or nothing for any other file.
std::optional<std::string> name_of_npy_file(std::string_view file_name);

std::vector<StoredTensor> open_npz(const std::string& path);
struct ZipMember {
  std::string name;
  std::string path;  ///< Of the file that holds its content.
};
/// Errors name `shown_as`.
void write_zip(const std::string& path, const std::vector<ZipMember>& members, const std::string& shown_as);

/// Nothing if the bytes do not start as such a file does.
std::optional<std::vector<StoredTensor>> open_safetensors(const std::shared_ptr<ByteSource>& source,
                                                          const std::string& path);
struct SafetensorsLayout {
  std::string header;
  std::vector<int64_t> offsets;  ///< Of each tensor, from the start of the file.
};
SafetensorsLayout lay_out_safetensors(const std::vector<NamedType>& tensors);

}  // namespace tjit
