#include "backends/cuda/backend.hpp"

#include "backends/cuda/api.hpp"
#include "backends/cuda/device.hpp"
#include "backends/cuda/nvrtc.hpp"
#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace tjit {
namespace {

class CudaBackend : public Backend {
 public:
  std::string_view name() const override { return "cuda"; }
  int device_count() override { return cuda::device_count(); }
  std::unique_ptr<driver::Device> open(int index) override { return cuda::open_device(index); }

  Target target(std::string_view architecture) const override {
    std::vector<std::string> known;
    for (const int capability : cuda::supported_capabilities()) {
      for (const Target& target : cuda::targets_of(capability)) {
        if (target.name == architecture) return target;
        known.push_back(target.name);
      }
    }
    fail("the cuda backend has no architecture '{}'; the choices are {}", architecture, listing(known));
  }

  std::unique_ptr<Toolchain> toolchain(const Target& target) const override { return cuda::make_nvrtc(target); }
};

}  // namespace

std::unique_ptr<Backend> make_cuda_backend() { return std::make_unique<CudaBackend>(); }

}  // namespace tjit
