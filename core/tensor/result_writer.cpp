#include "core/tensor/result_writer.hpp"

#include "core/support/error.hpp"
#include "core/support/pipes.hpp"
#include "core/support/staging.hpp"
#include "core/support/text.hpp"
#include "core/tensor/convert.hpp"
#include "core/tensor/formats.hpp"

namespace tjit {
namespace {

enum class Format : uint8_t { Folder, Npy, Npz, Safetensors, Stream };

Format format_of(const std::string& path) {
  if (path == kStandardOutput) return Format::Stream;
  const std::string lower = lower_case(path);
  if (lower.ends_with(kNpySuffix) && !is_folder(path)) return Format::Npy;
  if (lower.ends_with(".npz")) return Format::Npz;
  return lower.ends_with(".safetensors") ? Format::Safetensors : Format::Folder;
}

/// Where one result's elements go.
struct Slot {
  std::string name;
  TensorType type;  ///< As it is written.
  std::string file_name;
  int64_t offset = 0;
};

}  // namespace

struct ResultWriter::State {
  std::string path;
  Format format;
  std::optional<Staging> staging;  ///< A stream is staged in `file`.
  std::vector<Slot> slots;
  /// Only the file that was last written stays open, since there may be thousands.
  std::optional<File> file;
  std::string open_name;

  explicit State(const std::string& destination) : path(destination), format(format_of(path)) {
    if (format != Format::Stream) staging.emplace(format == Format::Folder ? path : folder_of(path));
  }

  std::string file_name() const { return path.substr(path.rfind('/') + 1); }
  std::string shown_as(const std::string& name) const {
    return format == Format::Folder ? join_path(path, name) : path;
  }

  void start_file(const std::string& name, const std::string& header) {
    file = staging ? File::create(staging->path_of(name), shown_as(name)) : File::in_memory(path);
    open_name = name;
    file->write(0, bytes_of_text(header));
  }

  void start_safetensors(const std::vector<NamedType>& results) {
    const SafetensorsLayout layout = lay_out_safetensors(results);
    start_file(file_name(), layout.header);
    for (size_t i = 0; i < results.size(); ++i) {
      slots.push_back({results[i].name, results[i].type, file_name(), layout.offsets[i]});
    }
  }

  void start_npy(NamedType result) {
    if (result.type.dtype == DType::BF16) result.type.dtype = DType::F32;
    const std::string header = npy_header(result.type);
    std::string name = format == Format::Folder ? npy_file_name(result.name) : file_name();
    if (format == Format::Npz) name = std::to_string(slots.size());
    start_file(name, header);
    slots.push_back({std::move(result.name), std::move(result.type), name, std::ssize(header)});
  }

  void write(const Slot& slot, const Runs& runs, const HostTensor& tensor) {
    if (open_name != slot.file_name) {
      file = File::open_for_writing(staging->path_of(slot.file_name), shown_as(slot.file_name));
      open_name = slot.file_name;
    }
    const HostTensor stored = convert(tensor, slot.type.dtype, slot.name);
    ensure(stored.type().bytes() == runs.count * runs.bytes, "a result does not have the size that was announced");
    for (int64_t run = 0; run < runs.count; ++run) {
      file->write(slot.offset + runs.first + run * runs.stride,
                  {stored.data() + run * runs.bytes, static_cast<size_t>(runs.bytes)});
    }
  }
};

ResultWriter::ResultWriter(const std::string& path, std::vector<NamedType> results) {
  if (path.empty()) fail("the path for the results is empty");
  if (format_of(path) == Format::Folder && path_exists(path) && !is_folder(path)) {
    fail("cannot write to {}: it is a file, and results go to a folder, an .npz or a .safetensors file", path);
  }
  if (format_of(path) != Format::Folder && is_folder(path)) fail("cannot write {}: it is a folder", path);
  if (format_of(path) == Format::Npy && results.size() != 1) {
    fail("{} can hold one result, and there are {}; write to a folder, an .npz or a .safetensors file", path,
         results.size());
  }
  state_ = std::make_unique<State>(path);
  if (state_->format == Format::Safetensors || state_->format == Format::Stream) {
    state_->start_safetensors(results);
  } else {
    for (NamedType& result : results) state_->start_npy(std::move(result));
  }
}

ResultWriter::~ResultWriter() = default;

void ResultWriter::write(size_t result, const HostTensor& tensor) {
  const Slot& slot = state_->slots.at(result);
  state_->write(slot, {1, slot.type.bytes(), 0, 0}, tensor);
}

void ResultWriter::write_slice(size_t result, int axis, int64_t start, const HostTensor& slice) {
  const Slot& slot = state_->slots.at(result);
  state_->write(slot, Runs::of(slot.type, axis, start, slice.type().shape.at(axis)), slice);
}

void ResultWriter::publish() {
  if (state_->format == Format::Stream) return send_to_standard_output(*state_->file);
  Staging& staging = *state_->staging;
  std::vector<std::string> names;
  std::vector<ZipMember> members;
  for (const Slot& slot : state_->slots) {
    names.push_back(slot.file_name);
    members.push_back({slot.name + std::string(kNpySuffix), staging.path_of(slot.file_name)});
  }
  if (state_->format == Format::Npz) write_zip(staging.path_of(state_->file_name()), members, state_->path);
  staging.publish(state_->format == Format::Folder ? names : std::vector{state_->file_name()});
}

void write_tensors(const std::string& path, const std::vector<NamedTensor>& tensors) {
  std::vector<NamedType> types;
  types.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) types.push_back({name, tensor.type()});
  ResultWriter writer(path, std::move(types));
  for (size_t i = 0; i < tensors.size(); ++i) writer.write(i, tensors[i].tensor);
  writer.publish();
}

}  // namespace tjit
