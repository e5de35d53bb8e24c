#pragma once

#include "backends/cuda/backend.hpp"

namespace tjit {

/// The cuda backend, which for any `architecture` schedules as if the GPU had one processor.
/// Small tensors then get the kernels that are kept for large ones. It needs a cache of its own.
class SmallGpu final : public Backend {
 public:
  static std::unique_ptr<Backend> make() { return std::make_unique<SmallGpu>(); }

  std::string_view name() const override { return cuda_->name(); }
  int device_count() override { return cuda_->device_count(); }
  std::unique_ptr<driver::Device> open(int index) override { return cuda_->open(index); }
  std::unique_ptr<Toolchain> toolchain(const Target& target) const override { return cuda_->toolchain(target); }

  Target target(std::string_view /*architecture*/) const override {
    Target target = cuda_->open(0)->properties().target;
    target.processors = 1;
    return target;
  }

 private:
  std::unique_ptr<Backend> cuda_ = make_cuda_backend();
};

}  // namespace tjit
