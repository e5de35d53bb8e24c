#include <zip.h>

#include <algorithm>
#include <cerrno>
#include <mutex>

#include "core/support/dynamic_library.hpp"
#include "core/support/error.hpp"
#include "core/support/file.hpp"
#include "core/support/pipes.hpp"
#include "core/tensor/formats.hpp"

/// One of libzip's functions. Linking to it would load a cryptography library at every start.
#define TJIT_LIBZIP(function) libzip().get<decltype(function)>(#function)

namespace tjit {
namespace {

const DynamicLibrary& libzip() {
  static const DynamicLibrary library("libzip, which .npz files need", {"libzip.so.5", "libzip.so.4", "libzip.so"});
  return library;
}

struct Closer {
  void operator()(zip_t* archive) const { TJIT_LIBZIP(zip_discard)(archive); }
  void operator()(zip_file_t* member) const { TJIT_LIBZIP(zip_fclose)(member); }
};

/// A member can only be read forwards, so going back starts it again.
class MemberBytes final : public ByteSource {
 public:
  MemberBytes(std::shared_ptr<zip_t> archive, zip_uint64_t index, int64_t size, std::string place)
      : archive_(std::move(archive)), index_(index), size_(size), place_(std::move(place)) {}

  int64_t size() const override { return size_; }

  void read(int64_t offset, std::span<std::byte> into) override {
    // An archive's members share one position in its file.
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    if (!stream_ || offset < position_) rewind();
    std::vector<std::byte> skipped(std::min<int64_t>(offset - position_, 1 << 16));
    while (position_ < offset) advance(std::span(skipped).first(std::min(offset - position_, std::ssize(skipped))));
    advance(into);
    if (position_ == size_) finish();
  }

 private:
  void rewind() {
    stream_.reset(TJIT_LIBZIP(zip_fopen_index)(archive_.get(), index_, 0));
    if (!stream_) fail("cannot read {}: {}", place_, TJIT_LIBZIP(zip_strerror)(archive_.get()));
    position_ = 0;
  }

  int64_t read_some(std::span<std::byte> into) {
    constexpr size_t kLargestRead = 1U << 30U;
    const int64_t count = TJIT_LIBZIP(zip_fread)(stream_.get(), into.data(), std::min(into.size(), kLargestRead));
    if (count < 0) fail("{} is damaged: {}", place_, TJIT_LIBZIP(zip_file_strerror)(stream_.get()));
    position_ += count;
    return count;
  }

  void advance(std::span<std::byte> into) {
    while (!into.empty()) {
      const int64_t count = read_some(into);
      if (count == 0) fail("{} is cut short", place_);
      into = into.subspan(count);
    }
  }

  /// Reading past the end makes libzip compare the checksum.
  void finish() {
    std::byte extra{};
    read_some({&extra, 1});
    stream_.reset();
  }

  std::shared_ptr<zip_t> archive_;
  zip_uint64_t index_;
  int64_t size_;
  std::string place_;
  std::unique_ptr<zip_file_t, Closer> stream_;
  int64_t position_ = 0;
};

[[noreturn]] void fail_to_write(zip_t* archive, const std::string& shown_as) {
  errno = TJIT_LIBZIP(zip_error_code_system)(TJIT_LIBZIP(zip_get_error)(archive));
  if (errno != 0) fail_with_errno("write", shown_as);
  fail("cannot write {}: {}", shown_as, TJIT_LIBZIP(zip_strerror)(archive));
}

}  // namespace

std::vector<StoredTensor> open_npz(const std::string& path) {
  zip_t* opened = TJIT_LIBZIP(zip_open)(system_path(path), ZIP_RDONLY, nullptr);
  if (opened == nullptr) fail("{} is damaged or cut short: it is not a whole .npz file", path);
  const std::shared_ptr<zip_t> archive(opened, Closer());

  std::vector<StoredTensor> tensors;
  const zip_uint64_t count = TJIT_LIBZIP(zip_get_num_entries)(opened, 0);
  for (zip_uint64_t index = 0; index < count; ++index) {
    zip_stat_t member{};
    if (TJIT_LIBZIP(zip_stat_index)(opened, index, 0, &member) != 0) fail("{} is damaged", path);
    std::string name = member.name;
    if (name.ends_with("/data.pkl")) fail("{} is a PyTorch pickle; save its tensors as .safetensors", path);
    if (!name.ends_with(kNpySuffix)) continue;
    name.resize(name.size() - kNpySuffix.size());
    const std::string place = fmt::format("'{}' in {}", name, path);
    const auto size = static_cast<int64_t>(member.size);
    tensors.emplace_back(name, place,
                         [=] { return locate_npy(std::make_shared<MemberBytes>(archive, index, size, place), place); });
  }
  return tensors;
}

void write_zip(const std::string& path, const std::vector<ZipMember>& members, const std::string& shown_as) {
  if (members.empty()) {
    // libzip would write no file at all. An empty archive is just its end record.
    File::create(path, shown_as).write(0, bytes_of_text(std::string("PK\5\6").append(18, '\0')));
    return;
  }
  std::unique_ptr<zip_t, Closer> archive(TJIT_LIBZIP(zip_open)(path.c_str(), ZIP_CREATE | ZIP_EXCL, nullptr));
  if (!archive) fail_with_errno("write", shown_as);
  for (const ZipMember& member : members) {
    zip_source_t* source = TJIT_LIBZIP(zip_source_file)(archive.get(), member.path.c_str(), 0, -1);
    if (source == nullptr) fail_to_write(archive.get(), shown_as);
    const int64_t index = TJIT_LIBZIP(zip_file_add)(archive.get(), member.name.c_str(), source, ZIP_FL_ENC_GUESS);
    if (index < 0) {
      TJIT_LIBZIP(zip_source_free)(source);
      fail_to_write(archive.get(), shown_as);
    }
    TJIT_LIBZIP(zip_set_file_compression)(archive.get(), index, ZIP_CM_STORE, 0);
    // The earliest date that an archive can hold, so that equal results give equal files.
    TJIT_LIBZIP(zip_file_set_dostime)(archive.get(), index, 0, 0x21, 0);
  }
  zip_t* closing = archive.release();
  if (TJIT_LIBZIP(zip_close)(closing) == 0) return;
  archive.reset(closing);
  fail_to_write(closing, shown_as);
}

}  // namespace tjit
