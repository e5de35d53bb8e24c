// What stands in for the rest of this folder when there is no CUDA toolkit to build it with.

#include "backends/cuda/backend.hpp"
#include "core/support/error.hpp"

namespace tjit {
namespace {

class AbsentBackend : public Backend {
 public:
  std::string_view name() const override { return "cuda"; }
  int device_count() override { explain(); }
  std::unique_ptr<driver::Device> open(int /*index*/) override { explain(); }
  Target target(std::string_view /*architecture*/) const override { explain(); }
  std::unique_ptr<Toolchain> toolchain(const Target& /*target*/) const override { explain(); }

 private:
  [[noreturn]] static void explain() {
    unavailable("tjit was built without the CUDA toolkit, so it cannot use a GPU; install 12.0 or later and rebuild");
  }
};

}  // namespace

std::unique_ptr<Backend> make_cuda_backend() { return std::make_unique<AbsentBackend>(); }

}  // namespace tjit
