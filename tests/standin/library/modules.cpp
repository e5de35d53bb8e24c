// Modules and launches. A module's source, which rides behind its cubin, is compiled for the host when it is loaded.

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <vector>

#include "tests/standin/library/grid.hpp"
#include "tests/standin/library/memory.hpp"

namespace standin {
namespace {

struct Module : Object {
  void* library = nullptr;  ///< Until it is unloaded.
  std::string source;
  int file = -1;  ///< Open for as long, because the loader knows the library by this number.
};

struct Function {
  std::string name;
  std::shared_ptr<Module> module;
  Entry entry;
  unsigned most_shared_bytes = kDefaultSharedBytes;

  void require_current() const { module->require_current(); }

  bool awaits_earlier_kernels() const {
    const std::string& source = module->source;
    const size_t start = source.find(fmt::format(") {}(", name));
    return source.find("await_earlier_kernels()", start) < source.find("__global__", start);
  }
};

Handles<CUmodule, Module> modules;
Handles<CUfunction, Function> functions;

const char* source_behind(const char* cubin) {
  require(std::strncmp(cubin, ELFMAG, SELFMAG) == 0, "the image is not a cubin", CUDA_ERROR_INVALID_IMAGE);
  Elf64_Ehdr header;
  std::memcpy(&header, cubin, sizeof(header));
  const char* end = cubin + std::max(header.e_shoff + size_t{header.e_shnum} * header.e_shentsize,
                                     header.e_phoff + size_t{header.e_phnum} * header.e_phentsize);
  require(std::strncmp(end, kSourceMark.data(), kSourceMark.size()) == 0,
          "the cubin was compiled without the stand-in, so its source is unknown", CUDA_ERROR_INVALID_IMAGE);
  require(std::atoi(end + kSourceMark.size()) == 90, "the cubin is for another architecture",
          CUDA_ERROR_NO_BINARY_FOR_GPU);
  return std::strchr(end, '\n') + 1;
}

/// A GPU's compiler exploits undefined behaviour as any other does, so it traps here.
void compile_for_host(const char* source, const std::string& output) {
  const std::string command = fmt::format(
      "sed -E -f '{0}/to_host.sed' | '{1}' -x c++ -std=c++17 -O1 -w -pipe -shared -fPIC -fno-exceptions "
      "-ffp-contract=off -fno-strict-aliasing -fno-math-errno -fsanitize-undefined-trap-on-error "
      "-fsanitize=alignment,bounds,float-cast-overflow,integer-divide-by-zero,shift-exponent,signed-integer-overflow "
      "-include '{0}/host_prelude.hpp' -o {2} - -lm",
      STANDIN_FOLDER, STANDIN_COMPILER, output);
  FILE* compiler = popen(command.c_str(), "w");
  require(compiler != nullptr, "the host's compiler does not start", CUDA_ERROR_OPERATING_SYSTEM);
  std::fputs(source, compiler);
  require(pclose(compiler) == 0, "the kernels do not compile for the host", CUDA_ERROR_INVALID_IMAGE);
}

std::vector<Word> arguments_of(const Entry& entry, void** extra) {
  require(extra != nullptr && extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER && extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE &&
              extra[4] == CU_LAUNCH_PARAM_END,
          "the stand-in takes arguments only as one buffer");
  require(*static_cast<size_t*>(extra[3]) == entry.parameters * sizeof(Word),
          "the arguments are not the size of the kernel's parameters", CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  const auto* words = static_cast<const Word*>(extra[1]);
  return {words, words + entry.parameters};
}

/// A launch with its arguments frozen.
struct Launch {
  std::shared_ptr<Function> function;
  Grid grid;
  std::vector<Word> arguments;
  std::map<int, Reference> pointers;

  void operator()(CUstream stream) const try {
    require(function->module->library != nullptr, "it ran after its module was unloaded", CUDA_ERROR_LAUNCH_FAILED);
    std::vector<Word> on_host = arguments;
    for (const auto& [position, pointer] : pointers) on_host[position] = reinterpret_cast<Word>(pointer.use(stream));
    run_grid(function->entry, grid, on_host.data());
    for (const auto& [position, pointer] : pointers) pointer.check_margins();
  } catch (Refusal& fault) {
    fault.reason = fmt::format("kernel {}: {}", function->name, fault.reason);
    throw;
  }
};

}  // namespace
}  // namespace standin

using namespace standin;

CUresult cuModuleLoadData(CUmodule* handle, const void* image) {
  return serve([&] {
    const char* source = source_behind(static_cast<const char*>(image));
    const int file = memfd_create("kernels", MFD_CLOEXEC);
    const std::string path = fmt::format("/proc/{}/fd/{}", getpid(), file);
    compile_for_host(source, path);
    void* library = dlopen(path.c_str(), RTLD_NOW);
    if (library == nullptr) throw Refusal{CUDA_ERROR_INVALID_IMAGE, dlerror()};
    const auto module = std::make_shared<Module>();
    module->library = library;
    module->file = file;
    module->source = source;
    *handle = modules.add(module);
  });
}

CUresult cuModuleUnload(CUmodule handle) {
  return serve_release([&] {
    const auto module = modules.at(handle);
    modules.release(handle);
    dlclose(std::exchange(module->library, nullptr));
    close(module->file);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return serve([&] {
    const auto module = modules.in_context(handle);
    const auto* entry = static_cast<const Entry*>(dlsym(module->library, name));
    require(entry != nullptr, "the module has no such kernel", CUDA_ERROR_NOT_FOUND);
    *function = functions.add(std::make_shared<Function>(Function{name, module, *entry}));
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute which, CUfunction function) {
  return serve([&] {
    require(which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, "the stand-in lacks this attribute");
    *value = std::min(functions.in_context(function)->entry.max_threads, 1024);
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  return serve([&] {
    require(which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, "the stand-in lacks this attribute");
    require(value <= kMaxSharedBytes, "the GPU has less shared memory");
    functions.in_context(function)->most_shared_bytes = value;
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** /*parameters*/, void** extra) {
  return serve([&] {
    const auto& [grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, attributes, count] = *config;
    Launch launch{functions.in_context(function), {grid_x, block_x, shared_bytes}};
    require(count == 0 || (count == 1 && attributes->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION),
            "the stand-in lacks this attribute");
    require(count == 0 || launch.function->awaits_earlier_kernels(),
            "a kernel that starts early never waits for those before it");
    const Entry& entry = launch.function->entry;
    require(grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1, "the stand-in has only one dimension");
    require(grid_x >= 1 && grid_x <= INT32_MAX, "the grid is empty or too large");
    require(block_x >= 1 && block_x <= std::min(entry.max_threads, 1024) * 1U, "the block is empty or too large");
    require(shared_bytes <= launch.function->most_shared_bytes, "the kernel asks for too much shared memory");

    launch.arguments = arguments_of(entry, extra);
    for (int position = 0; position < entry.parameters; ++position) {
      if (!entry.is_pointer[position] || launch.arguments[position] == 0) continue;
      launch.pointers.try_emplace(position, launch.arguments[position], 0).first->second.require_reachable();
    }
    enqueue(stream, std::move(launch));
  });
}
