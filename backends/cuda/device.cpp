#include "backends/cuda/device.hpp"

#include <algorithm>
#include <array>
#include <future>

#include "backends/cuda/code.hpp"
#include "backends/cuda/context.hpp"
#include "backends/cuda/matmul.hpp"
#include "backends/cuda/queue.hpp"
#include "core/support/environment.hpp"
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
      .target = targets_of(10 * major + minor).front(),
      .processors = context.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .matrix_units = major >= 7 ? "tensor cores" : "",
      .total_bytes = static_cast<int64_t>(total_bytes),
      .suggested_streams = 1 + context.attribute(CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT),
  };
  // A cubin runs on later GPUs of its own generation.
  for (int earlier = minor; earlier >= 0; --earlier) {
    for (const Target& target : targets_of(10 * major + earlier)) properties.architectures.push_back(target.name);
  }
  for (int other = 0; other < device_count(); ++other) {
    if (other != context.index()) properties.peers.push_back(other);
  }
  return properties;
}

bool has_library_call(const plan::Plan& plan) {
  bool found = false;
  plan::for_each_procedure(plan, [&](const plan::Procedure& procedure) {
    for (const plan::Launch& launch : procedure.launches)
      found |= std::holds_alternative<plan::MatmulCall>(launch.call);
  });
  return found;
}

class Device : public driver::Device {
 public:
  explicit Device(int index) : context_(index), properties_(properties_of(context_)) {
    // This takes about as long as compiling, which needs only the properties. A failure recurs at the first use.
    opening_ = std::async(std::launch::async, [this] { context_.handle(); });
  }

  const driver::DeviceProperties& properties() const override { return properties_; }
  int64_t free_bytes() const override { return context_.free_bytes(); }

  std::shared_ptr<std::byte> allocate(int64_t bytes, driver::MemoryKind kind) override {
    return context_.allocate(bytes, kind);
  }

  std::unique_ptr<driver::Code> load(const plan::Plan& plan) override {
    const Api& cu = context_.enter();
    auto code = std::make_unique<Code>();
    code->setup = plan.setup.launches;
    std::vector<bool> starts_early;
    for (const plan::Module& module : plan.modules) {
      starts_early.push_back(can_start_early(module));
      CUmodule handle = nullptr;
      check(cu.cuModuleLoadData(&handle, module.binary.data()), fmt::format("load code for {}", plan.target));
      code->modules.push_back(context_.own(handle, cu.cuModuleUnload));
    }
    for (const plan::Kernel& kernel : plan.kernels) {
      CUfunction function = nullptr;
      check(cu.cuModuleGetFunction(&function, code->modules[kernel.module].get(), kernel.name.c_str()),
            fmt::format("load kernel {}", kernel.name));
      fit(kernel, function);
      code->kernels.push_back({&kernel, function, starts_early[kernel.module]});
    }
    if (has_library_call(plan)) code->opening_matmul_library = std::async(std::launch::async, open_matmul_library);
    return code;
  }

  std::unique_ptr<driver::Queue> create_queue(const driver::QueueOptions& options) override {
    return cuda::create_queue(context_, options.urgent);
  }

 private:
  /// A module that has the instruction at all has it in each of its kernels.
  bool can_start_early(const plan::Module& module) const {
    constexpr int kHopper = 9;
    return TJIT_HAS_DEVICE_CONTROL && context_.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) >= kHopper &&
           module.source.find("griddepcontrol.wait") != std::string::npos &&
           environment_variable("TJIT_CUDA_EARLY_START") != "0";
  }

  /// A kernel's registers lower its limit of threads below the GPU's, so only the driver knows it.
  /// Over 48 KiB of shared memory must be asked for.
  void fit(const plan::Kernel& kernel, CUfunction function) const {
    const auto require = [&](int64_t needed, int most, std::string_view what) {
      if (needed <= most) return;
      unavailable("kernel {} needs {} {}, and {} allows it {}", kernel.name, needed, what, properties_.name, most);
    };
    const std::string action = fmt::format("load kernel {}", kernel.name);
    int threads = 0;
    check(api().cuFuncGetAttribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function), action);
    require(kernel.threads, threads, "threads in a block");
    require(kernel.scratch_bytes, context_.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
            "bytes of shared memory");
    if (kernel.scratch_bytes <= context_.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)) return;
    check(api().cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                   static_cast<int>(kernel.scratch_bytes)),
          action);
  }

  Context context_;
  driver::DeviceProperties properties_;
  std::future<void> opening_;
};

}  // namespace

std::vector<Target> targets_of(int capability) {
  const bool is_hopper_class = capability / 10 == 9 || capability / 10 == 10;
  const Target plain{
      .name = fmt::format("sm_{}", capability),
      .vector_bytes = 16,
      .warp_threads = 32,
      .max_group_threads = 1024,
      .max_items = INT32_MAX,
      .cache_bytes = 48 << 10,
      .max_scratch_bytes = (is_hopper_class    ? 227
                            : capability >= 80 ? 99
                                               : 64)
                           << 10,
      .processors = is_hopper_class ? 132 : 64,
      .has_matmul_library = true,
      .has_matrix_unit = capability >= 80,
  };
  if (capability != 90) return {plain};
  Target hopper = plain;
  hopper.name += 'a';
  hopper.has_quads = true;
  return {hopper, plain};
}

int device_count() {
  int count = 0;
  check(api().cuDeviceGetCount(&count), "count the GPUs");
  if (count == 0) check(CUDA_ERROR_NO_DEVICE, "find a GPU");
  return count;
}

std::unique_ptr<driver::Device> open_device(int index) { return std::make_unique<Device>(index); }

}  // namespace tjit::cuda
