#pragma once

#include <string>
#include <vector>

#include "backends/cuda/backend.hpp"

namespace tjit {

/// A device and a queue of the cuda backend, used directly, with no runtime to keep a test from misusing them.
struct Bench {
  explicit Bench(int device_index = 0) : index(device_index) {}
  Bench(const Bench&) = delete;
  Bench& operator=(const Bench&) = delete;

  int index;
  std::unique_ptr<Backend> backend = make_cuda_backend();
  std::unique_ptr<driver::Device> device = backend->open(index);
  std::vector<std::shared_ptr<std::byte>> memory;
  plan::Plan plan;
  std::unique_ptr<driver::Code> code = device->load(plan);
  std::unique_ptr<driver::Queue> queue = device->create_queue({});

  driver::Address allocate(int64_t bytes, driver::MemoryKind kind = driver::MemoryKind::Device) {
    return {memory.emplace_back(device->allocate(bytes, kind)).get(), index};
  }

  template <class Element>
  driver::Address upload(std::vector<Element> values) {
    const auto bytes = static_cast<int64_t>(values.size() * sizeof(Element));
    const driver::Address address = allocate(bytes);
    queue->copy(address, {reinterpret_cast<std::byte*>(values.data())}, bytes);
    queue->synchronize();
    return address;
  }

  template <class Element = int>
  std::vector<Element> download(driver::Address address, int64_t count) const {
    std::vector<Element> values(count);
    queue->copy({reinterpret_cast<std::byte*>(values.data())}, address, count * sizeof(Element));
    queue->synchronize();
    return values;
  }

  bool is_standin() const { return device->properties().name.starts_with("test stand-in"); }

  std::string compile(const std::string& source, std::string_view architecture = "") const {
    const Target target = architecture.empty() ? device->properties().target : backend->target(architecture);
    return backend->toolchain(target)->compile(source);
  }

  void load(const std::string& binary, const plan::Kernel& kernel) {
    plan.modules = {{.binary = binary}};
    plan.kernels = {kernel};
    code = device->load(plan);
  }

  /// Only queues it.
  void launch(const plan::Launch& launch, const std::vector<void*>& arguments) const {
    const std::vector<driver::BoundLaunch> launches{{&launch, arguments}};
    queue->replay(*queue->record(*code, launches));
  }
};

}  // namespace tjit
