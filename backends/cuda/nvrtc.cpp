#include "backends/cuda/nvrtc.hpp"

#include <dlfcn.h>
#include <fmt/ranges.h>
#include <nvrtc.h>

#include <array>
#include <cstdio>
#include <sstream>

#include "backends/cuda/context.hpp"
#include "backends/cuda/dialect.hpp"
#include "core/support/error.hpp"

namespace tjit::cuda {
namespace {

/// A cubin does not say how much a kernel spills, so the assembler's figures follow it, where loaders do not look.
constexpr std::string_view kUsageHeading = "\nkernel, registers, spilled bytes:\n";

constexpr std::string_view kGate = R"(extern "C" __device__ void cudaGraphSetConditional(unsigned long long, unsigned);
extern "C" __global__ void __launch_bounds__(1) gate(const bool* until, long long* skipped, unsigned long long runs) {
  if (*until) ++*skipped;
  cudaGraphSetConditional(runs, !*until);
}
)";

struct Library {
  DynamicLibrary library = open_toolkit_library("NVRTC", fmt::format("libnvrtc.so.{}", CUDA_VERSION / 1000));

  TJIT_IMPORT(nvrtcCompileProgram);
  TJIT_IMPORT(nvrtcCreateProgram);
  TJIT_IMPORT(nvrtcDestroyProgram);
  TJIT_IMPORT(nvrtcGetCUBIN);
  TJIT_IMPORT(nvrtcGetCUBINSize);
  TJIT_IMPORT(nvrtcGetErrorString);
  TJIT_IMPORT(nvrtcGetNumSupportedArchs);
  TJIT_IMPORT(nvrtcGetProgramLog);
  TJIT_IMPORT(nvrtcGetProgramLogSize);
  TJIT_IMPORT(nvrtcGetSupportedArchs);
  TJIT_IMPORT(nvrtcVersion);

  std::pair<int, int> version;

  Library() {
    nvrtcVersion(&version.first, &version.second);
    // NVRTC asks for this by its bare name, which fails off the loader's search path unless it is loaded already.
    open_toolkit_library("NVRTC", fmt::format("libnvrtc-builtins.so.{}.{}", version.first, version.second));
  }

  std::string path() const {
    Dl_info found{};
    dladdr(reinterpret_cast<void*>(nvrtcVersion), &found);
    return found.dli_fname;
  }
};

const Library& nvrtc() {
  static const Library functions;
  return functions;
}

void check_result(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) unavailable("NVRTC failed: {}", nvrtc().nvrtcGetErrorString(result));
}

template <class Size, class Read>
std::string product_of(nvrtcProgram program, Size size_of, Read read) {
  size_t size = 0;
  check_result(size_of(program, &size));
  std::string text(size, '\0');
  check_result(read(program, text.data()));
  return text;
}

/// From the assembler's report, which also covers the math functions that the kernels call.
std::string usage_table(const std::string& log) {
  std::string table(kUsageHeading);
  std::istringstream lines(log);
  std::array<char, 256> kernel{};
  int spilled = 0;
  for (std::string line; std::getline(lines, line);) {
    int number = 0;
    if (std::sscanf(line.c_str(), "ptxas info : Compiling entry function '%255[^']", kernel.data()) == 1) {
      spilled = 0;
    } else if (std::sscanf(line.c_str(), "%*[^0-9]%*d bytes stack frame, %d bytes spill stores", &number) == 1) {
      spilled += number;
    } else if (std::sscanf(line.c_str(), "ptxas info : Used %d registers", &number) == 1) {
      table += fmt::format("{} {} {}\n", kernel.data(), number, spilled);
    }
  }
  return table;
}

class Nvrtc : public Toolchain {
 public:
  explicit Nvrtc(std::string architecture) : architecture_(std::move(architecture)) {}

  const Dialect& dialect() const override { return cuda_dialect(); }
  std::string_view source_extension() const override { return ".cu"; }
  std::string_view binary_extension() const override { return ".cubin"; }

  std::string_view gate_source() const override { return TJIT_HAS_DEVICE_CONTROL ? kGate : ""; }

  std::string identity() const override {
    return fmt::format("{} {} {}", nvrtc().path(), nvrtc().version, fmt::join(options(), " "));
  }

  std::string compile(const std::string& source) const override {
    const Library& rtc = nvrtc();
    nvrtcProgram program = nullptr;
    check_result(rtc.nvrtcCreateProgram(&program, source.c_str(), "kernels.cu", 0, nullptr, nullptr));
    const Owned<nvrtcProgram> owner(program, [&](nvrtcProgram owned) { rtc.nvrtcDestroyProgram(&owned); });

    const std::vector<std::string> flags = options();
    std::vector<const char*> pointers;
    pointers.reserve(flags.size());
    for (const std::string& flag : flags) pointers.push_back(flag.c_str());
    const nvrtcResult result = rtc.nvrtcCompileProgram(program, static_cast<int>(pointers.size()), pointers.data());

    const std::string log = product_of(program, rtc.nvrtcGetProgramLogSize, rtc.nvrtcGetProgramLog);
    if (result == NVRTC_ERROR_COMPILATION) bug(fmt::format("NVRTC refused a generated kernel:\n{}", log.c_str()));
    if (result == NVRTC_ERROR_INVALID_OPTION) unavailable("NVRTC cannot build for {}: {}", architecture_, log.c_str());
    check_result(result);
    return product_of(program, rtc.nvrtcGetCUBINSize, rtc.nvrtcGetCUBIN) + usage_table(log);
  }

  std::vector<KernelUsage> usage(const std::string& binary) const override {
    const size_t heading = binary.rfind(kUsageHeading);
    if (heading == std::string::npos) return {};
    std::istringstream table(binary.substr(heading + kUsageHeading.size()));
    std::vector<KernelUsage> rows;
    for (KernelUsage row; table >> row.kernel >> row.registers >> row.spilled_bytes;) rows.push_back(row);
    return rows;
  }

 private:
  std::vector<std::string> options() const {
    // The graph has formed every multiply-add that it allows, so the compiler may form no more.
    std::vector<std::string> flags{"--gpu-architecture=" + architecture_, "--fmad=false", "--ptxas-options=-v"};
    // From 12.9 NVRTC keeps a cache of its own, and starts the driver to find it.
    if (nvrtc().version >= std::pair(12, 9)) flags.emplace_back("--no-cache");
    return flags;
  }

  std::string architecture_;
};

}  // namespace

std::vector<int> supported_capabilities() {
  int count = 0;
  check_result(nvrtc().nvrtcGetNumSupportedArchs(&count));
  std::vector<int> capabilities(count);
  check_result(nvrtc().nvrtcGetSupportedArchs(capabilities.data()));
  return capabilities;
}

std::unique_ptr<Toolchain> make_nvrtc(const Target& target) { return std::make_unique<Nvrtc>(target.name); }

}  // namespace tjit::cuda
