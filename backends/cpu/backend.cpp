#include "backends/cpu/backend.hpp"

#include "backends/cpu/architectures.hpp"
#include "backends/cpu/machine.hpp"
#include "backends/cpu/queue.hpp"
#include "backends/cpu/toolchain.hpp"
#include "core/support/machine.hpp"

namespace tjit {
namespace {

/// Kernels already use every core, so further streams rarely help on a CPU.
constexpr int kSuggestedStreams = 1;

class CpuDevice final : public driver::Device {
 public:
  explicit CpuDevice(bool is_threaded) {
    cpu::unbind_thread();
    properties_.name = "CPU";
    properties_.architectures = cpu::host_architectures();
    properties_.target = cpu::target_for(properties_.architectures.front());
    properties_.processors = is_threaded ? usable_cores() : 1;
    properties_.total_bytes = total_memory();
    properties_.is_host = true;
    properties_.has_async_streams = is_threaded;
    properties_.suggested_streams = kSuggestedStreams;
  }

  const driver::DeviceProperties& properties() const override { return properties_; }
  int64_t free_bytes() const override { return free_memory(); }

  std::shared_ptr<std::byte> allocate(int64_t bytes, driver::MemoryKind /*kind*/) override {
    return cpu::allocate_pages(bytes);
  }

  std::unique_ptr<driver::Code> load(const plan::Plan& plan) override { return cpu::load_code(plan); }

  std::unique_ptr<driver::Queue> create_queue(const driver::QueueOptions& options) override {
    return cpu::make_queue(properties_.has_async_streams ? options : driver::QueueOptions{});
  }

 private:
  driver::DeviceProperties properties_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(bool is_threaded) : is_threaded_(is_threaded) {}

  std::string_view name() const override { return is_threaded_ ? "omp" : "sync"; }
  int device_count() override { return 1; }
  std::unique_ptr<driver::Device> open(int /*index*/) override { return std::make_unique<CpuDevice>(is_threaded_); }

  Target target(std::string_view architecture) const override { return cpu::target_for(architecture); }
  std::unique_ptr<Toolchain> toolchain(const Target& target) const override { return cpu::make_toolchain(target); }

 private:
  bool is_threaded_;
};

}  // namespace

std::unique_ptr<Backend> make_sync_backend() { return std::make_unique<CpuBackend>(false); }
std::unique_ptr<Backend> make_omp_backend() { return std::make_unique<CpuBackend>(true); }

}  // namespace tjit
