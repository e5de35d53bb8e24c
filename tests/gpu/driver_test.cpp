// The cuda backend on its own, below the runtime: what it assumes of the driver, on a card or on the stand-in.

#include <array>
#include <numeric>

#include "core/support/error.hpp"
#include "core/tensor/host_tensor.hpp"
#include "tests/catch.hpp"
#include "tests/gpu/bench.hpp"

namespace tjit {
namespace {

using driver::Address;
using driver::MemoryKind;

/// Holds 64 values at once, which 1,024 threads a block have no registers for.
std::string greedy_kernel(std::string_view name, int threads) {
  return fmt::format(R"(
extern "C" __global__ void __launch_bounds__({}) {}(volatile double* data) {{
  double held[64];
  _Pragma("unroll") for (int i = 0; i < 64; ++i) held[i] = data[i];
  _Pragma("unroll") for (int i = 0; i < 64; ++i) data[i] = held[63 - i];
}})",
                     threads, name);
}

template <class Action>
ExitStatus status_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.status();
  }
  return ExitStatus::Success;
}

TEST_CASE("a device describes itself") {
  const Bench bench;
  const driver::DeviceProperties& properties = bench.device->properties();
  CHECK(properties.target.is_simt());
  CHECK(std::ssize(properties.peers) == bench.backend->device_count() - 1);
  CHECK(bench.device->free_bytes() <= properties.total_bytes);
}

TEST_CASE("an unknown architecture is the user's error, and the known ones are listed") {
  const auto backend = make_cuda_backend();
  CHECK_THROWS_WITH(backend->target("sm_9"), ContainsSubstring("sm_80"));
  CHECK(status_of([&] { backend->target("avx2"); }) == ExitStatus::BadInput);
}

TEST_CASE("the toolchain reports each kernel's registers and spills") {
  const auto backend = make_cuda_backend();
  const auto nvrtc = backend->toolchain(backend->target("sm_90"));
  const auto usage = nvrtc->usage(nvrtc->compile(greedy_kernel("roomy", 32) + greedy_kernel("cramped", 1024)));
  REQUIRE(usage.size() == 2);
  for (const KernelUsage& row : usage) {
    CAPTURE(row.kernel, row.registers, row.spilled_bytes);
    CHECK((row.kernel == "roomy" ? row.registers > 100 : row.registers <= 64));
    CHECK((row.spilled_bytes > 0) == (row.kernel == "cramped"));
  }
  CHECK(nvrtc->identity() != backend->toolchain(backend->target("sm_80"))->identity());
  CHECK(status_of([&] { nvrtc->compile("nonsense"); }) == ExitStatus::Bug);
}

TEST_CASE("code that does not fit the device is refused when it is loaded") {
  Bench bench;
  const std::string source = greedy_kernel("k", 32);
  CHECK_THROWS_WITH(bench.load(bench.compile(source), {.name = "k", .threads = 33}), ContainsSubstring("33 threads"));
  CHECK_THROWS_WITH(bench.load(bench.compile(source), {.name = "k", .scratch_bytes = 1 << 20}),
                    ContainsSubstring("1048576 bytes of shared memory"));
  const char* foreign = bench.device->properties().target.name.starts_with("sm_90") ? "sm_80" : "sm_90";
  CHECK(status_of([&] { bench.load(bench.compile(source, foreign), {.name = "k"}); }) == ExitStatus::Unavailable);
}

TEST_CASE("a launch may have over 65,535 blocks, or 1,024 threads with 96 KiB of shared memory") {
  const plan::Kernel kernel =
      GENERATE(plan::Kernel{.name = "k", .items = 70'000, .scratch_bytes = 4},
               plan::Kernel{.name = "k", .items = 2, .threads = 1024, .scratch_bytes = 96 << 10});
  Bench bench;
  bench.load(bench.compile(R"(
extern "C" __global__ void __launch_bounds__(1024) k(int* data, long long last) {
  extern __shared__ __align__(16) int shared[];
  if (threadIdx.x == blockDim.x - 1) shared[last] = blockIdx.x + threadIdx.x;
  __syncthreads();
  if (threadIdx.x == 0) data[blockIdx.x] = shared[last];
})"),
             kernel);
  const Address data = bench.allocate(4 * kernel.items);
  bench.launch({plan::KernelCall{0, {Scalar::from_int(DType::I64, kernel.scratch_bytes / 4 - 1)}}}, {data.pointer});
  std::vector<int> expected(kernel.items);
  std::iota(expected.begin(), expected.end(), kernel.threads - 1);
  CHECK((bench.download(data, kernel.items) == expected));
}

TEST_CASE("memory that the device lacks is unavailable, managed memory too") {
  Bench bench;
  const MemoryKind kind = GENERATE(MemoryKind::Device, MemoryKind::Managed);
  CHECK(status_of([&] { bench.allocate(bench.device->properties().total_bytes + 1, kind); }) ==
        ExitStatus::Unavailable);
}

TEST_CASE("fills of each width land in order") {
  Bench bench;
  const Address data = bench.allocate(12);
  bench.queue->fill(data.pointer, 0x01020304, 4, 3);
  bench.queue->fill(data.pointer + 4, 0x0506, 2, 4);
  bench.queue->fill(data.pointer + 8, 0x07, 1, 4);
  CHECK(bench.download(data, 3) == std::vector{0x01020304, 0x05060506, 0x07070707});
}

TEST_CASE("an event orders a copy between devices, linked or not") {
  Bench from;
  Bench to(GENERATE(1, 2) % from.backend->device_count());
  const Address source = from.allocate(8);
  const Address destination = to.allocate(8);
  from.queue->fill(source.pointer, 7, 4, 2);
  const auto filled = from.queue->mark();
  to.queue->wait_for(filled);
  to.queue->copy(destination, source, 8);
  CHECK(to.download(destination, 2) == std::vector{7, 7});
  CHECK(filled->is_done());
}

TEST_CASE("the host reads pinned and managed memory once the queue is idle") {
  Bench bench;
  const Address data = bench.allocate(1, GENERATE(MemoryKind::Pinned, MemoryKind::Managed));
  bench.queue->fill(data.pointer, 9, 1, 1);
  if (bench.is_standin()) {
    CHECK(*data.pointer != std::byte{9});
    CHECK_FALSE(bench.queue->is_idle());
  }
  bench.queue->mark()->wait();
  CHECK(bench.queue->is_idle());
  CHECK(*data.pointer == std::byte{9});
}

TEST_CASE("products go through cuBLASLt in every layout, with a bias or without") {
  using Matrix = plan::MatmulCall::Matrix;
  const DType dtype = GENERATE(DType::F32, DType::F64, DType::F16, DType::BF16);
  const bool has_bias = GENERATE(false, true);
  const DType result_dtype = dtype == DType::F16 && !has_bias ? DType::F32 : dtype;
  const auto [m, n, k] = GENERATE(table<int, int, int>({{3, 5, 4}, {1, 5, 4}, {3, 1, 4}, {3, 5, 1}}));
  const Matrix a = GENERATE_COPY(Matrix{dtype, 37, 7, 1}, Matrix{dtype, 37, 1, 6});
  const Matrix b = GENERATE_COPY(Matrix{dtype, 0, 5, 1}, Matrix{dtype, 40, 1, 4});
  const Matrix c{result_dtype, 18, 6, 1};
  CAPTURE(name_of(dtype), has_bias, m * 100 + n * 10 + k, a.row, b.row);

  HostTensor values({dtype, {100}});
  for (int i = 0; i < 100; ++i) values.set(i, Scalar::from_int(dtype, i * i % 7 - 3));
  HostTensor product({result_dtype, {36}});
  Bench bench;
  // Both operands lie in one buffer, and start at odd elements.
  std::byte* operands = bench.upload(std::vector(values.data(), values.data() + values.type().bytes())).pointer;
  const Address result = bench.allocate(product.type().bytes());
  bench.launch({plan::MatmulCall{2, m, n, k, a, b, c, false, has_bias}},
               {operands + bytes_of(dtype), operands + 3 * bytes_of(dtype), result.pointer, operands});
  bench.queue->copy({product.mutable_data()}, result, product.type().bytes());
  bench.queue->synchronize();

  for (int at = 0; at < 2 * m * n; ++at) {
    const auto [batch, i, j] = std::array{at / (m * n), at / n % m, at % n};
    double sum = has_bias ? values.at(j).as_double() : 0;
    for (int inner = 0; inner < k; ++inner) {
      sum += values.at(1 + batch * a.batch + i * a.row + inner * a.column).as_double() *
             values.at(3 + batch * b.batch + inner * b.row + j * b.column).as_double();
    }
    REQUIRE(product.at(batch * c.batch + i * c.row + j).as_double() == sum);
  }
}

TEST_CASE("a long f32 product, which goes to cuBLASLt in pieces, has each term and its bias once") {
  using Matrix = plan::MatmulCall::Matrix;
  const int k = GENERATE(640, 641, 2000);
  const bool is_turned = GENERATE(false, true);
  const Matrix a = is_turned ? Matrix{DType::F32, 0, 1, 2} : Matrix{DType::F32, 0, k, 1};
  const Matrix b = is_turned ? Matrix{DType::F32, 0, 1, k} : Matrix{DType::F32, 0, 2, 1};
  std::vector<float> values(size_t{2} * k);
  for (int i = 0; i < 2 * k; ++i) values[i] = static_cast<float>(1 + i * i % 11);
  Bench bench;
  std::byte* operands = bench.upload(values).pointer;
  const Address result = bench.allocate(16);
  bench.launch({plan::MatmulCall{1, 2, 2, k, a, b, {DType::F32, 0, 2, 1}, false, true}},
               {operands, operands, result.pointer, operands});

  std::vector<float> expected{values[0], values[1], values[0], values[1]};
  for (int at = 0; at < 4; ++at) {
    for (int inner = 0; inner < k; ++inner)
      expected[at] += values[at / 2 * a.row + inner * a.column] * values[inner * b.row + at % 2 * b.column];
  }
  CHECK(bench.download<float>(result, 4) == expected);
}

}  // namespace
}  // namespace tjit
