#include "backends/cpu/architectures.hpp"
#include "backends/cpu/backend.hpp"
#include "backends/cpu/toolchain.hpp"
#include "core/runtime/chunk_pipeline.hpp"
#include "tests/catch.hpp"

namespace tjit {
namespace {

using Role = plan::Buffer::Role;

/// result = left + right, over as many i32 elements as the kernel has items.
constexpr const char* kAdd = R"(
void add(void* const* a, long begin, long end, char* scratch) {
  for (long i = begin; i < end; ++i) ((int*)a[0])[i] = ((int*)a[1])[i] + ((int*)a[2])[i];
})";

enum : int { kInput, kState, kSpare, kTemporary, kOutput };
const TensorType kType{DType::I32, {4}};

/// next state = state + input, and output = 2 * input + state.
plan::Plan accumulating_plan() {
  const std::string architecture = cpu::host_architectures().back();
  static const std::string binary = cpu::make_toolchain(cpu::target_for(architecture))->compile(kAdd);
  const auto add = [](int result, int left, int right) {
    return plan::Launch{plan::KernelCall{}, {{result, 0, true}, {left}, {right}}};
  };
  return {
      .target = architecture,
      .buffers = {{"x", kType, Role::Input, 0},
                  {"s", kType, Role::State, 1},
                  {"s", kType, Role::Spare},
                  {"t", kType, Role::Temporary},
                  {"y", kType, Role::Output}},
      .modules = {{kAdd, binary}},
      .kernels = {{.name = "add", .items = 4}},
      .routines = {{.launches = {add(kSpare, kState, kInput), add(kTemporary, kInput, kInput),
                                 add(kOutput, kTemporary, kState)},
                    .outputs = {kOutput},
                    .swaps = {{kState, kSpare}}}},
  };
}

HostTensor filled_with(int value) {
  HostTensor tensor(kType);
  for (int64_t i = 0; i < kType.size(); ++i) tensor.set(i, Scalar::from_int(DType::I32, value));
  return tensor;
}

int64_t last_of(LinkedPlan& linked, int buffer, int replica = 0) {
  return linked.replicas()[replica].read({&buffer, 1}).front().at(3).as_int();
}

struct Bench {
  Bench() { devices.emplace_back(*backend, 0); }
  std::unique_ptr<Backend> backend = make_omp_backend();
  std::deque<Device> devices;
  plan::Plan plan = accumulating_plan();
};

TEST_CASE_METHOD(Bench, "one plan links many times, and each has its own state") {
  LinkedPlan ones(plan, devices, {.guarded = true}, [](int) { return filled_with(1); });
  LinkedPlan tens(plan, devices, {.streams = 2}, [](int) { return filled_with(10); });
  for (int step = 0; step < 3; ++step) ones.step(0);
  for (int step = 0; step < 4; ++step) tens.step(0);
  ones.wait();
  CHECK(last_of(ones, kState) == 4);
  CHECK(last_of(ones, kOutput) == 5);
  CHECK(last_of(tens, kState) == 50);
  CHECK(last_of(tens, kOutput) == 60);
}

TEST_CASE_METHOD(Bench, "steps allocate nothing, and replicas share the root's buffers") {
  LinkedPlan linked(plan, devices, {.replicas = 2}, [](int) { return filled_with(1); });
  const int64_t bytes = live_resources().bytes;
  linked.replicas()[1].write(kState, filled_with(100));
  linked.step(0);
  CHECK(live_resources().bytes == bytes);
  CHECK(last_of(linked, kState, 0) == 2);
  CHECK(last_of(linked, kState, 1) == 101);
  CHECK(&linked.replicas()[0].context().memory(kInput) == &linked.replicas()[1].context().memory(kInput));
}

TEST_CASE_METHOD(Bench, "a linked routine takes new inputs without relinking") {
  LinkedPlan linked(plan, devices, {.chunked = true}, [](int) { return filled_with(0); });
  std::vector<int64_t> outputs;
  ChunkPipeline pipeline(linked, {kInput}, [&](const auto& tensors) { outputs.push_back(tensors[0].at(0).as_int()); });
  for (const int value : {1, 10, 100}) pipeline.push({filled_with(value)});
  pipeline.finish();
  CHECK(outputs == std::vector<int64_t>{2, 21, 211});
}

TEST_CASE_METHOD(Bench, "guard bytes catch a write past the end, and fresh memory is poisoned", "[unsanitized]") {
  plan.kernels[0].items = 5;
  LinkedPlan linked(plan, devices, {.guarded = true}, [](int) { return filled_with(1); });
  CHECK(last_of(linked, kOutput) == -1);
  linked.step(0);
  CHECK_THROWS_WITH(linked.wait(), ContainsSubstring("a kernel wrote outside buffer"));
}

TEST_CASE_METHOD(Bench, "linking checks the code against the device and the merge buffer") {
  const auto link = [&] { const LinkedPlan linked(plan, devices, {}, [](int) { return filled_with(1); }); };
  SECTION("too many threads") {
    plan.kernels[0].threads = 32;
    CHECK_THROWS_WITH(link(), ContainsSubstring("needs 32 threads in a group"));
  }
  SECTION("another architecture") {
    plan.target = "sm_90";
    CHECK_THROWS_WITH(link(), ContainsSubstring("cannot run code for sm_90"));
  }
  SECTION("an all_reduce of unequal tensors") {
    plan.buffers[kOutput].type.shape = {5};
    plan.routines[0].launches = {{plan::AllReduceCall{}, {{kState}, {kOutput, 0, true}}}};
    CHECK_THROWS_WITH(link(), ContainsSubstring("two tensors differ"));
  }
}

}  // namespace
}  // namespace tjit
