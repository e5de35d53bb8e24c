#include "backends/cuda/api.hpp"

#include "core/support/error.hpp"
#include "core/support/file.hpp"

namespace tjit::cuda {
namespace {

constexpr int kMajorVersion = CUDA_VERSION / 1000;

/// What every driver has, however old. Errors are told by number here, because a stub driver cannot even name them.
struct Starter {
  DynamicLibrary library{"NVIDIA's GPU driver", {"libcuda.so.1"}};
  TJIT_IMPORT(cuInit);
  TJIT_IMPORT(cuDriverGetVersion);
};

DynamicLibrary start_driver() {
  const Starter starter;
  switch (const CUresult result = starter.cuInit(0)) {
    case CUDA_SUCCESS: break;
    case CUDA_ERROR_NO_DEVICE: unavailable("NVIDIA's driver finds no GPU");
    case CUDA_ERROR_STUB_LIBRARY: unavailable("libcuda.so.1 is the toolkit's stub, not a GPU driver");
    default: unavailable("NVIDIA's GPU driver does not start: cuInit gives error {}", static_cast<int>(result));
  }
  int version = 0;
  starter.cuDriverGetVersion(&version);
  if (version / 1000 < kMajorVersion) {
    unavailable("NVIDIA's GPU driver is too old: it supports CUDA {}.{}, and tjit was built for CUDA {}",
                version / 1000, version % 1000 / 10, kMajorVersion);
  }
  return starter.library;
}

bool is_misuse(CUresult result) {
  switch (result) {
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_INVALID_CONTEXT:
    case CUDA_ERROR_INVALID_HANDLE:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
    case CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED:
    case CUDA_ERROR_STREAM_CAPTURE_INVALIDATED: return true;
    default: return false;
  }
}

}  // namespace

const Api& api() {
  static const Api functions{start_driver()};
  return functions;
}

void check(CUresult result, std::string_view action) {
  if (result == CUDA_SUCCESS) return;
  const char* reason = nullptr;
  api().cuGetErrorString(result, &reason);
  const std::string message = fmt::format("cannot {}: {} (CUDA error {})", action,
                                          reason != nullptr ? reason : "no reason given", static_cast<int>(result));
  if (is_misuse(result)) bug(message);
  unavailable("{}", message);
}

DynamicLibrary open_toolkit_library(std::string what, const std::string& file) {
  return {std::move(what), {file, join_path(TJIT_CUDA_LIBRARY_DIR, file), join_path("/usr/local/cuda/lib64", file)}};
}

}  // namespace tjit::cuda
