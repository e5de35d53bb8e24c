#include <algorithm>
#include <numeric>

#include "tests/app/user.hpp"

namespace tjit {
namespace {

using Values = std::vector<double>;

double sum_of(const std::string& key, const std::string& json) {
  const Values values = numbers_after(key, json);
  return std::accumulate(values.begin(), values.end(), 0.0);
}

TEST_CASE_METHOD(User, "streams and threads leave every bit as it was") {
  write("g.toml", R"~(
[state]
a = { init = "normal([48, 48], seed=1)", next = "tanh(left @ right) + a.T" }
b = { init = "normal([48, 48], seed=2)", next = "right / 9" }
[nodes]
left = "softmax(a @ a)"
right = "cumsum(sin(b @ b), axis=0)"
)~");
  const std::string run = "tjit run g.toml --steps 21 --backend " + GENERATE(from_range(backends()));
  succeeds(run + " --threads 1 --out one");
  succeeds(run + " --threads 5 --streams auto --out threads && diff -r one threads");
  const std::string document = debug(run + " --threads 4 --streams 2 --out streams");
  succeeds("diff -r one streams");
  CHECK(std::ranges::count(numbers_after("stream", document), 1) > 0);
  CHECK(sum_of("total", document) >= 3 * 21);
  CHECK(sum_of("unreleased", document) + sum_of("unfinished", document) == 0);
}

struct Chunked : User {
  Chunked() {
    write("g.toml", R"~(
[inputs]
x = { type = "f32[rows, 3]", file = "x.npy" }
[state]
seen = { init = "zeros([3])", next = "seen[::-1] + all_reduce(sum(x, axis=0)) * (replica + 1)" }
[outputs]
joined = "x.T * 2"
stacked = "sum(x) + rows"
)~");
  }
};

TEST_CASE_METHOD(Chunked, "chunks are joined or stacked, and the state passes to a shorter last one") {
  save_counting("x", {5, 3});
  const std::string run = "tjit run g.toml --chunk rows=2 --out out --backend " + GENERATE(from_range(backends()));
  CHECK(succeeds(run + " --log-every 1").starts_with("step,stacked\n1,17\n2,53\n3,40\n"));
  CHECK(values_in("out/joined.npy") == Values{0, 6, 12, 18, 24, 2, 8, 14, 20, 26, 4, 10, 16, 22, 28});
  CHECK(values_in("out/stacked.npy") == Values{17, 53, 40});
  CHECK(values_in("out/seen.npy") == Values{34, 35, 36});
  succeeds(run + " --replicas 2 --streams 2");
  CHECK(values_in("out/seen.npy") == Values{68, 70, 72});
}

TEST_CASE_METHOD(Chunked, "chunks fit where the whole does not, and print and compare as the whole does") {
  save_counting("x", {20'003, 3});
  const std::string run = "tjit run g.toml --output joined --backend omp";
  const std::string whole = succeeds(run + " --out whole");
  fails(3, run + " --memory-limit 100K");
  const std::string chunked = run + " --memory-limit 100K --chunk rows=1000";
  CHECK(succeeds(chunked + " --expect joined=whole/joined.npy") == whole);
  save_counting("wrong", {3, 20'003});
  CHECK_THAT(fails(1, chunked + " --expect joined=wrong.npy"), ContainsSubstring("in the slice from 0 along axis 1"));
}

/// Each replica fits a line to its own share of the points.
struct Training : User {
  Training() {
    write("g.toml", R"~(
[weights]
points = { file = "points.npy" }
[state]
w = { init = "normal([4], seed=1)", next = "w - all_reduce(grad(loss, w)) / replicas / 9" }
own = { init = "replica + 10", next = "all_reduce(own, op='max')" }
[nodes]
share = "dynamic_slice(sin(points), replica * (12 // replicas), 12 // replicas)"
loss = "mean(square(share @ w - 1))"
[outputs]
mean_loss = "all_reduce(loss) / replicas"
)~");
    save_counting("points", {12, 4});
  }
};

TEST_CASE_METHOD(Training, "replicas match one replica with the whole batch") {
  const std::string run = "tjit run g.toml --steps 20 --backend " + GENERATE(from_range(backends()));
  succeeds(run + " --out one");
  const std::string document = debug(run + " --replicas 3 --out three --expect w=one/w.npy");
  CHECK(values_in("three/own.npy") == Values{12});
  CHECK_THAT(document, ContainsSubstring(R"("name": "replica 2")") && ContainsSubstring(R"("slots": 3)"));
  CHECK(numbers_after("merges", document) == Values{3 * 20});
  succeeds(run + " --replicas 3 --streams 2 --out streams && diff -r three streams");
  succeeds("tjit verify g.toml --steps 3 --replicas 2 --backend omp");
}

TEST_CASE_METHOD(User, "replicas copy a first state that they share") {
  write("g.toml", "[state]\ns = { init = 'arange(100.0)', next = 'all_reduce(s)' }\n");
  const std::string document =
      debug("tjit run g.toml --replicas 4 --out out --backend " + GENERATE(from_range(backends())));
  CHECK(values_in("out/s.npy").back() == 4 * 99);
  CHECK(sum_of("device_to_device", document) >= 400);
}

#ifdef TJIT_HAS_STANDIN
TEST_CASE_METHOD(Training, "a second GPU gets the weights from its peer") {
  const std::string document = debug("tjit run g.toml --backend cuda --replicas 2");
  CHECK(sum_of("peer_to_peer", document) == 12 * 4 * 4);
  CHECK_THAT(document, ContainsSubstring(R"({"name": "root", "device": 1,)"));
}

TEST_CASE_METHOD(User, "cuBLASLt is loaded only for a graph with a large product") {
  write("g.toml", "[params]\nn = 4\n[inputs]\nx = { init = 'ones([n, n])' }\n[outputs]\ny = 'x @ x'\n");
  const std::string run = "LD_DEBUG=libs tjit run g.toml --backend cuda";
  CHECK_THAT(shell(run).err, ContainsSubstring("libcuda") && !ContainsSubstring("libcublasLt"));
  CHECK_THAT(shell(run + " --set n=512 --precision tf32").err, ContainsSubstring("libcublasLt"));
}

TEST_CASE_METHOD(Chunked, "on a GPU, chunks come and go on streams of their own") {
  save_counting("x", {6, 3});
  const std::string document = debug("tjit run g.toml --backend cuda --chunk rows=2");
  const std::string copies = document.substr(document.find(R"("name": "upload", "device": 0, "priority": "high")"));
  CHECK(sum_of("host_to_device", copies) == 6 * 3 * 4);
  CHECK(sum_of("device_to_host", copies) == 6 * 3 * 4 + 3 * 4);
}
#endif

TEST_CASE_METHOD(Training, "managed memory gives the same results") {
  const std::string run = "tjit run g.toml --steps 3 --backend " + GENERATE(from_range(backends()));
  CHECK_THAT(debug(run + " --out plain"), !ContainsSubstring("managed"));
  CHECK_THAT(debug(run + " --memory=managed --out managed"), ContainsSubstring(R"("memory": "managed")"));
  succeeds("diff -r plain managed");
}

TEST_CASE_METHOD(Training, "--memory-limit counts what --debug reports") {
  const std::string run = "tjit run g.toml --backend " + GENERATE(from_range(backends()));
  const auto peak = static_cast<int64_t>(numbers_after("peak_bytes", debug(run)).at(0));
  succeeds(fmt::format("{} --memory-limit {}", run, peak));
  CHECK_THAT(fails(3, fmt::format("{} --memory-limit {}", run, peak - 1)), ContainsSubstring("not enough memory"));
}

#ifdef TJIT_HAS_MPI
/// Two ranks on this machine, talking through shared memory.
constexpr const char* kLauncher = "mpirun --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,vader -n 2 ";

TEST_CASE_METHOD(Training, "two ranks give the bits of two replicas, and print once") {
  const std::string run = "tjit run g.toml --steps 20 --backend omp --log-every 10";
  CHECK(succeeds(kLauncher + run + " --out ranks") == succeeds(run + " --replicas 2 --out replicas"));
  succeeds("diff -r ranks replicas");
}

TEST_CASE_METHOD(User, "when one rank fails, all stop with its message") {
  write("g.toml", "[state]\ns = { init = '0', next = 'all_reduce(arange(3)[replica * 7 + s])' }\n");
  const std::string message =
      fails(2, kLauncher + std::string("tjit run g.toml --backend omp --steps 1000000000 --out out"));
  CHECK_THAT(message, ContainsSubstring("index 7 "));
  CHECK_FALSE(path_exists(*this / "out/s.npy"));
}
#else
TEST_CASE_METHOD(Training, "without MPI, several ranks are refused") {
  CHECK_THAT(fails(3, "OMPI_COMM_WORLD_SIZE=2 tjit run g.toml"), ContainsSubstring("built without Open MPI"));
}
#endif

TEST_CASE_METHOD(Training, "another MPI's launcher is refused") {
  CHECK_THAT(fails(3, "PMI_SIZE=2 tjit run g.toml"), ContainsSubstring("only under Open MPI"));
}

}  // namespace
}  // namespace tjit
