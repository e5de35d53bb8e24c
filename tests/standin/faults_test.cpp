// The stand-in is worth only what it catches, so each fault that it claims to catch is committed here.

#include <cstdlib>
#include <numeric>

#include "backends/cuda/api.hpp"
#include "backends/cuda/context.hpp"
#include "tests/catch.hpp"
#include "tests/gpu/bench.hpp"

namespace tjit {
namespace {

using driver::Address;

constexpr int kThreads = 64;
constexpr int kLength = kThreads - 1;  ///< Of the kernels' array, which so ends short of its guard page.

/// The kernel's one integer argument chooses what it does, so that it is compiled once.
enum Deed {
  Reverse,
  ReverseWithoutBarrier,
  SumByShuffles,
  NumberBlocks,
  ReadFreshShared,
  ReadPastEnd,
  WriteJustPastEnd,
  WriteBeforeStart,
  WritePastShared,
  LoadMisaligned,
  Overflow,
  SplitBarrier,
  LeaveShuffle,
  ShuffleOutsideMask,
};

constexpr const char* kSource = R"(
struct __align__(16) Four { int lanes[4]; };
extern "C" __global__ void __launch_bounds__(64) act(int* data, long long deed) {
  extern __shared__ __align__(16) int shared[];
  const int t = threadIdx.x;
  int value = t;
  if (deed <= 1) {
    shared[t] = t;
    if (deed == 0) __syncthreads();
    value = shared[63 - t];
  }
  if (deed == 2) for (int bit = 1; bit < 32; bit *= 2) value += __shfl_xor_sync(~0u, value, bit);
  if (deed == 3) value = blockIdx.x;
  if (deed == 4) value = shared[t];
  if (deed == 5) value = data[t + 4];
  if (deed == 6) data[t] = 0;
  if (deed == 7) data[-1] = 0;
  if (deed == 8) shared[t + 1] = 0;
  if (deed == 9) value = ((const Four*)(data + 1))->lanes[0];
  if (deed == 10) value = t * 100000000;
  if (deed == 11 && t < 32) __syncthreads();
  if (deed == 11 && t >= 32) __syncthreads();
  if (deed == 12 && t != 5) value = __shfl_xor_sync(~0u, value, 1);
  if (deed == 13 && t < 16) value = __shfl_xor_sync(0xffffu, value, 16);
  if (t < 63) data[t] = value;
}
)";

plan::Launch call_of(Deed deed) { return {plan::KernelCall{.scalars = {Scalar::from_int(DType::I64, deed)}}}; }

struct KernelBench : Bench {
  Address data = allocate(kLength * sizeof(int));

  explicit KernelBench(int blocks = 1) {
    load(compile(kSource), {.name = "act", .items = blocks, .threads = kThreads, .scratch_bytes = 4 * kThreads});
  }

  std::vector<int> run(Deed deed, const char* order = "1") const {
    setenv("TJIT_STANDIN_ORDER", order, 1);
    launch(call_of(deed), {data.pointer});
    return download(data, kLength);
  }
};

TEST_CASE("barriers and shuffles work in every order, and a missing barrier shows in every order") {
  std::vector<int> reversed(kLength);
  std::iota(reversed.rbegin(), reversed.rend(), 1);
  std::vector<int> sums(kLength, 32 * 32 + 496);
  std::fill_n(sums.begin(), 32, 496);

  const KernelBench bench;
  for (const char* order : {"forward", "reverse", "1", "2"}) {
    CAPTURE(order);
    CHECK(bench.run(Reverse, order) == reversed);
    CHECK(bench.run(SumByShuffles, order) == sums);
    CHECK(bench.run(ReverseWithoutBarrier, order) != reversed);
  }
}

TEST_CASE("a race between blocks changes the result with their order") {
  const KernelBench bench(5);
  CHECK(bench.run(NumberBlocks, "forward")[0] == 4);
  CHECK(bench.run(NumberBlocks, "reverse")[0] == 0);
}

TEST_CASE("new memory and shared memory are poisoned") {
  const KernelBench bench;
  CHECK(bench.download(bench.data, 2) == std::vector{-1, -1});
  bench.run(Reverse);
  CHECK(bench.run(ReadFreshShared) == std::vector(kLength, -1));
}

TEST_CASE("a faulty kernel fails the next wait, and every call after it") {
  const auto [deed, complaint] = GENERATE(table<Deed, std::string>({
      {ReadPastEnd, "out of bounds"},
      {WriteJustPastEnd, "just outside"},
      {WriteBeforeStart, "just outside"},
      {WritePastShared, "out of bounds"},
      {LoadMisaligned, "misaligned"},
      {Overflow, "undefined"},
      {SplitBarrier, "different barriers"},
      {LeaveShuffle, "never arrives"},
      {ShuffleOutsideMask, "leaves undefined"},
  }));
  KernelBench bench;
  bench.launch(call_of(deed), {bench.data.pointer});
  CHECK_THROWS_WITH(bench.queue->synchronize(), ContainsSubstring("kernel act") && ContainsSubstring(complaint));
  CHECK_THROWS_WITH(bench.allocate(1), ContainsSubstring(complaint));
}

TEST_CASE("a launch with the wrong arguments or shape is refused, and the queue can still be used") {
  KernelBench bench;
  Bench other(2);
  int on_host = 0;
  CHECK_THROWS_WITH(bench.launch(call_of(Reverse), {}), ContainsSubstring("size of the kernel's parameters"));
  CHECK_THROWS_WITH(bench.launch(call_of(Reverse), {&on_host}), ContainsSubstring("pageable"));
  CHECK_THROWS_WITH(bench.launch(call_of(Reverse), {other.allocate(4).pointer}), ContainsSubstring("peer access"));
  CHECK(bench.run(Reverse)[0] == kThreads - 1);
  bench.plan.kernels[0].items = 0;
  CHECK_THROWS_WITH(bench.run(Reverse), ContainsSubstring("grid is empty"));
}

TEST_CASE("queued work must not outlive its memory or its code") {
  KernelBench bench;
  bench.launch(call_of(Reverse), {bench.data.pointer});
  SECTION("memory") {
    bench.memory.clear();
    CHECK_THROWS_WITH(bench.queue->synchronize(), ContainsSubstring("after it was freed"));
  }
  SECTION("code") {
    bench.code.reset();
    CHECK_THROWS_WITH(bench.queue->synchronize(), ContainsSubstring("unloaded"));
  }
}

TEST_CASE("work runs as late as it may") {
  Bench bench;
  const Address data = bench.upload(std::vector{1});
  const auto writer = bench.device->create_queue({});
  int source = 2;
  writer->copy(data, {reinterpret_cast<std::byte*>(&source)}, sizeof(int));
  source = 3;
  CHECK(bench.download(data, 1) == std::vector{1});
  bench.queue->wait_for(writer->mark());
  CHECK(bench.download(data, 1) == std::vector{3});
}

TEST_CASE("copies and fills are checked") {
  Bench bench;
  const Address data = bench.allocate(16);
  CHECK_THROWS_WITH(bench.download(data, 5), ContainsSubstring("past the end"));
  CHECK_THROWS_WITH(bench.queue->fill(data.pointer + 2, 0, 4, 1), ContainsSubstring("not aligned"));
  CHECK_THROWS_WITH(bench.allocate(0), ContainsSubstring("empty"));
  bench.queue->copy(data, {data.pointer + 4, 0}, 8);
  CHECK_THROWS_WITH(bench.queue->synchronize(), ContainsSubstring("overlaps"));
}

TEST_CASE("managed memory serves only the stream that it is attached to") {
  Bench bench;
  const Address data = bench.allocate(4, driver::MemoryKind::Managed);
  const auto owner = bench.device->create_queue({});
  owner->attach(data.pointer, driver::Attachment::Stream);
  owner->synchronize();
  CHECK_THROWS_WITH(bench.download(data, 1), ContainsSubstring("attached elsewhere"));
}

TEST_CASE("the driver's rules for contexts and captures are enforced") {
  const cuda::Context first(0);
  const cuda::Context second(1);
  const cuda::Api& cu = first.enter();
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  REQUIRE(cu.cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, 0) == CUDA_SUCCESS);
  const auto owner = first.own(stream, cu.cuStreamDestroy);

  CHECK(cu.cuStreamSynchronize(nullptr) == CUDA_ERROR_INVALID_HANDLE);
  CHECK(cu.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED) == CUDA_SUCCESS);
  CHECK(cu.cuStreamQuery(stream) == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  CHECK(cu.cuStreamEndCapture(stream, &graph) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  CHECK(second.enter().cuStreamSynchronize(stream) == CUDA_ERROR_INVALID_CONTEXT);
  cu.cuCtxSetCurrent(nullptr);
  CHECK(cu.cuStreamSynchronize(stream) == CUDA_ERROR_INVALID_CONTEXT);
}

TEST_CASE("a product whose layout is impossible is refused") {
  Bench bench;
  const auto attempt = [&](plan::MatmulCall::Matrix a) {
    const plan::MatmulCall::Matrix square{DType::F32, 0, 4, 1};
    bench.launch({plan::MatmulCall{1, 4, 4, 4, a, square, square}},
                 {bench.allocate(64).pointer, bench.allocate(64).pointer, bench.allocate(64).pointer});
  };
  CHECK_THROWS_WITH(attempt({DType::F32, 0, 1, 2}), ContainsSubstring("leading dimension"));
  CHECK_THROWS_WITH(attempt({DType::F32, 0, 5, 1}), ContainsSubstring("past the end"));
  CHECK_THROWS_WITH(attempt({DType::F16, 0, 4, 1}), ContainsSubstring("these types"));
}

}  // namespace
}  // namespace tjit
