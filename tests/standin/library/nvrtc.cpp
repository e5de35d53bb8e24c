// The real NVRTC compiles everything. This passes calls on to it, and appends each program's source to its cubin.

#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "tests/standin/library/machine.hpp"

#define REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(real_library(), #function))

struct _nvrtcProgram {
  nvrtcProgram real = nullptr;
  std::string source;
  std::string trailer;
};

namespace {

void* real_library() {
  static void* const library = dlopen(STANDIN_REAL_NVRTC, RTLD_NOW);
  return library;
}

}  // namespace

nvrtcResult nvrtcVersion(int* major, int* minor) { return REAL(nvrtcVersion)(major, minor); }
const char* nvrtcGetErrorString(nvrtcResult result) { return REAL(nvrtcGetErrorString)(result); }
nvrtcResult nvrtcGetNumSupportedArchs(int* count) { return REAL(nvrtcGetNumSupportedArchs)(count); }
nvrtcResult nvrtcGetSupportedArchs(int* capabilities) { return REAL(nvrtcGetSupportedArchs)(capabilities); }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name, int header_count,
                               const char* const* headers, const char* const* header_names) {
  *program = new _nvrtcProgram{.source = source};
  return REAL(nvrtcCreateProgram)(&(*program)->real, source, name, header_count, headers, header_names);
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  const std::unique_ptr<_nvrtcProgram> owner(*program);
  return REAL(nvrtcDestroyProgram)(&owner->real);
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  constexpr std::string_view kArchitecture = "--gpu-architecture=sm_";
  bool may_fuse = true;
  for (const std::string_view option : std::span(options, count)) {
    may_fuse = may_fuse && option != "--fmad=false";
    if (!option.starts_with(kArchitecture)) continue;
    program->trailer =
        fmt::format("{}{}\n{}{}", standin::kSourceMark, option.substr(kArchitecture.size()), program->source, '\0');
  }
  // The host's build fuses nothing, so it would not stand for a cubin that does.
  if (may_fuse) return NVRTC_ERROR_INVALID_OPTION;
  return REAL(nvrtcCompileProgram)(program->real, count, options);
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return REAL(nvrtcGetProgramLogSize)(program->real, size);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) { return REAL(nvrtcGetProgramLog)(program->real, log); }

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  const nvrtcResult result = REAL(nvrtcGetCUBINSize)(program->real, size);
  *size += program->trailer.size();
  return result;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  size_t size = 0;
  REAL(nvrtcGetCUBINSize)(program->real, &size);
  std::ranges::copy(program->trailer, cubin + size);
  return REAL(nvrtcGetCUBIN)(program->real, cubin);
}
