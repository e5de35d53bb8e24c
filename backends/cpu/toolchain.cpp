#include "backends/cpu/toolchain.hpp"

#include <elf.h>
#include <fmt/format.h>
#include <gnu/libc-version.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "backends/cpu/architectures.hpp"
#include "backends/cpu/dialect.hpp"
#include "core/runtime/cache.hpp"
#include "core/support/environment.hpp"
#include "core/support/error.hpp"
#include "core/support/file.hpp"
#include "core/support/sanitizer.hpp"
#include "core/support/text.hpp"

namespace tjit::cpu {
namespace {

/// The source says where to fuse and what to vectorise, and the compiler must do neither unasked.
constexpr std::string_view kFlags =
    "-O2 -ffp-contract=off -fno-math-errno -fwrapv -fno-strict-aliasing -fno-tree-vectorize -fno-stack-protector "
    "-fno-asynchronous-unwind-tables -w -pipe -fPIC -shared -nostdlib";
/// Their checks call the runtime that is in tjit.
constexpr std::string_view kSanitizers = kIsSanitized ? " -fsanitize=address,undefined -fno-sanitize-recover=all" : "";
constexpr std::string_view kLibraries = "-Wl,--as-needed -lm -lgcc";
constexpr std::string_view kSourceFile = "kernels.c";
constexpr size_t kLongestLog = 2000;

/// Empty if there is no such program.
std::string find_program(const std::string& name) {
  const bool is_path = name.find('/') != std::string::npos;
  if (is_path) return access(name.c_str(), X_OK) == 0 ? name : "";
  for (const std::string& folder : parts_of(environment_variable("PATH"), ':')) {
    if (std::string path = join_path(folder, name); access(path.c_str(), X_OK) == 0) return path;
  }
  return "";
}

/// $CC may hold several words, such as "ccache gcc".
std::vector<std::string> compiler_words() {
  if (auto words = parts_of(environment_variable("CC"), ' '); !words.empty()) return words;
  for (const char* name : {"cc", "gcc", "clang"}) {
    if (std::string path = find_program(name); !path.empty()) return {std::move(path)};
  }
  return {"cc"};
}

/// Only this user can enter it. It is locked while in use, so that the next one can remove any that a kill left.
class ScratchFolder {
 public:
  ScratchFolder() : path_(join_path(environment_variable("TMPDIR", "/tmp"), fmt::format("{}XXXXXX", kPrefix))) {
    if (mkdtemp(path_.data()) == nullptr) {
      unavailable("cannot make a folder for the C compiler in {}: {}; set TMPDIR to one that can be written",
                  folder_of(path_), std::strerror(errno));
    }
    in_use_ = File::open(path_);
    in_use_->lock(true);
    remove_abandoned();
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { remove_tree(path_); }

  std::string file(std::string_view name) const { return join_path(path_, name); }

 private:
  static constexpr std::string_view kPrefix = "tjit-cc-";

  void remove_abandoned() const {
    const std::string parent = folder_of(path_);
    if (access(parent.c_str(), R_OK) != 0) return;
    for (const std::string& name : list_folder(parent)) {
      const std::string path = join_path(parent, name);
      // A folder gets its source file only once it is locked.
      if (!name.starts_with(kPrefix) || !path_exists(join_path(path, kSourceFile))) continue;
      const std::optional<File> folder = File::try_open(path);
      if (folder && folder->is_trusted() && folder->lock(false)) remove_tree(path);
    }
  }

  std::string path_;
  std::optional<File> in_use_;
};

/// Gives its status as `waitpid` does. All that it prints goes to `log`.
int run_compiler(std::vector<std::string> command, const File& log) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, log.descriptor(), stream);
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    unavailable("cannot start the C compiler '{}': {}; install GCC or Clang, or name one in $CC", command[0],
                std::strerror(error));
  }
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  lseek(log.descriptor(), 0, SEEK_SET);
  return status;
}

/// Loading one that is cut short would kill the process. Linkers put the table of sections last.
bool is_whole_library(std::string_view binary) {
  Elf64_Ehdr header{};
  if (binary.size() < sizeof header || !binary.starts_with(ELFMAG)) return false;
  std::memcpy(&header, binary.data(), sizeof header);
  return header.e_type == ET_DYN && header.e_shoff + size_t{header.e_shnum} * header.e_shentsize <= binary.size();
}

class CCompiler final : public Toolchain {
 public:
  explicit CCompiler(const Target& target)
      : target_(target),
        compiler_(compiler_words()),
        flags_(fmt::format("{}{} {}", kFlags, kSanitizers, compiler_flags_for(target))) {}

  const Dialect& dialect() const override { return c_dialect(target_); }

  std::string identity() const override {
    std::string identity = fmt::format("glibc {} {} {}", gnu_get_libc_version(), flags_, kLibraries);
    for (const std::string& word : compiler_)
      identity += fmt::format("\n{} {}", word, file_identity(find_program(word)));
    return identity;
  }

  std::string compile(const std::string& source) const override {
    const ScratchFolder folder;
    const std::string input = folder.file(kSourceFile);
    const std::string output = folder.file("kernels.so");
    // Not in the folder, so that the compiler can say when the disk is full.
    const File log = File::in_memory("the C compiler's messages");
    write_file(input, source);

    std::vector<std::string> command = compiler_;
    std::ranges::move(parts_of(flags_, ' '), std::back_inserter(command));
    command.insert(command.end(), {input, "-o", output});
    std::ranges::move(parts_of(kLibraries, ' '), std::back_inserter(command));
    const int status = run_compiler(std::move(command), log);
    std::string binary = try_read_file(output).value_or("");
    if (status == 0 && is_whole_library(binary)) return binary;
    const std::string how = WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                            : status != 0       ? fmt::format("exit status {}", WEXITSTATUS(status))
                                                : "it wrote no whole library";
    unavailable("the C compiler '{}' failed on the kernels for {} ({})\n{}", fmt::join(compiler_, " "), target_.name,
                how, trim(log.read_all().substr(0, kLongestLog)));
  }

  std::string_view source_extension() const override { return ".c"; }
  std::string_view binary_extension() const override { return ".so"; }

 private:
  Target target_;
  std::vector<std::string> compiler_;
  std::string flags_;
};

}  // namespace

std::unique_ptr<Toolchain> make_toolchain(const Target& target) { return std::make_unique<CCompiler>(target); }

}  // namespace tjit::cpu
