#include "backends/cuda/device.hpp"

#include <array>

#include "backends/cuda/context.hpp"
#include "backends/cuda/queue.hpp"
#include "core/support/error.hpp"

namespace tjit::cuda {
namespace {

driver::DeviceProperties properties_of(const Context& context) {
  std::array<char, 256> name{};
  size_t total_bytes = 0;
  check(api().cuDeviceGetName(name.data(), name.size(), context.device()), "read the GPU's name");
  check(api().cuDeviceTotalMem(&total_bytes, context.device()), "read the size of the GPU's memory");
  const int major = context.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  const int minor = context.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);

  driver::DeviceProperties properties{
      .name = name.data(),
      .target = target_of(10 * major + minor),
      .processors = context.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .matrix_units = major >= 7 ? "tensor cores" : "",
      .total_bytes = static_cast<int64_t>(total_bytes),
      .suggested_streams = 1 + context.attribute(CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT),
  };
  // A cubin runs on later GPUs of its own generation.
  for (int earlier = minor; earlier >= 0; --earlier) {
    properties.architectures.push_back(target_of(10 * major + earlier).name);
  }
  for (int other = 0; other < device_count(); ++other) {
    if (other != context.index()) properties.peers.push_back(other);
  }
  return properties;
}

class Device : public driver::Device {
 public:
  explicit Device(int index) : context_(index), properties_(properties_of(context_)) {}

  const driver::DeviceProperties& properties() const override { return properties_; }
  int64_t free_bytes() const override { return context_.free_bytes(); }

  std::shared_ptr<std::byte> allocate(int64_t bytes, driver::MemoryKind kind) override {
    return context_.allocate(bytes, kind);
  }

  std::unique_ptr<driver::Code> load(const plan::Plan& plan) override {
    const Api& cu = context_.enter();
    auto code = std::make_unique<Code>();
    for (const plan::Module& module : plan.modules) {
      CUmodule handle = nullptr;
      check(cu.cuModuleLoadData(&handle, module.binary.data()), fmt::format("load code for {}", plan.target));
      code->modules.push_back(context_.own(handle, cu.cuModuleUnload));
    }
    for (const plan::Kernel& kernel : plan.kernels) {
      CUfunction function = nullptr;
      check(cu.cuModuleGetFunction(&function, code->modules[kernel.module].get(), kernel.name.c_str()),
            fmt::format("load kernel {}", kernel.name));
      check_limits(kernel, function);
      code->kernels.push_back({&kernel, function});
    }
    return code;
  }

  std::unique_ptr<driver::Queue> create_queue(const driver::QueueOptions& options) override {
    return cuda::create_queue(context_, options.urgent);
  }

 private:
  /// A kernel's registers and static shared memory lower its limits below the GPU's, so only the driver knows them.
  void check_limits(const plan::Kernel& kernel, CUfunction function) const {
    const auto require = [&](int64_t needed, CUfunction_attribute limit, std::string_view what) {
      int most = 0;
      check(api().cuFuncGetAttribute(&most, limit, function), fmt::format("read the limits of {}", kernel.name));
      if (needed <= most) return;
      unavailable("kernel {} needs {} {}, and {} allows it {}", kernel.name, needed, what, properties_.name, most);
    };
    require(kernel.threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, "threads in a block");
    require(kernel.scratch_bytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, "bytes of shared memory");
  }

  Context context_;
  driver::DeviceProperties properties_;
};

}  // namespace

Target target_of(int capability) {
  return {
      .name = fmt::format("sm_{}", capability),
      .vector_bytes = 16,
      .warp_threads = 32,
      .max_group_threads = 1024,
      .max_items = INT32_MAX,
      .cache_bytes = 48 << 10,
      .has_matmul_library = true,
  };
}

int device_count() {
  int count = 0;
  check(api().cuDeviceGetCount(&count), "count the GPUs");
  if (count == 0) check(CUDA_ERROR_NO_DEVICE, "find a GPU");
  return count;
}

std::unique_ptr<driver::Device> open_device(int index) { return std::make_unique<Device>(index); }

}  // namespace tjit::cuda
