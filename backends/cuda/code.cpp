#include "backends/cuda/code.hpp"

#include <array>

#include "core/support/error.hpp"

namespace tjit::cuda {

KernelLaunch::KernelLaunch(const Code& code, const driver::BoundLaunch& bound) {
  const auto& call = std::get<plan::KernelCall>(bound.launch->call);
  const bool is_setup = std::less_equal()(code.setup.data(), bound.launch) &&
                        std::less()(bound.launch, code.setup.data() + code.setup.size());
  kernel_ = &code.kernels[call.kernel];
  may_start_early_ = kernel_->starts_early && !is_setup;
  for (const void* pointer : bound.arguments) add_argument(device_pointer(pointer));
  for (const Scalar& scalar : call.scalars) add_argument(scalar.bits);
}

/// The arguments go as one buffer rather than one by one, so that the driver can check its size against the kernel's.
void KernelLaunch::queue(CUstream stream, bool follows_step_work) const {
  size_t bytes = words_.size() * sizeof(uint64_t);
  std::array<void*, 5> arguments{CU_LAUNCH_PARAM_BUFFER_POINTER, const_cast<uint64_t*>(words_.data()),
                                 CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes, CU_LAUNCH_PARAM_END};

  CUlaunchAttribute overlap{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const plan::Kernel& shape = *kernel_->launch_shape;
  const CUlaunchConfig config{.gridDimX = static_cast<unsigned>(shape.items),
                              .gridDimY = 1,
                              .gridDimZ = 1,
                              .blockDimX = static_cast<unsigned>(shape.threads),
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .sharedMemBytes = static_cast<unsigned>(shape.scratch_bytes),
                              .hStream = stream,
                              .attrs = &overlap,
                              .numAttrs = may_start_early_ && follows_step_work ? 1U : 0U};
  check(api().cuLaunchKernelEx(&config, kernel_->function, nullptr, arguments.data()),
        fmt::format("launch kernel {}", shape.name));
}

}  // namespace tjit::cuda
