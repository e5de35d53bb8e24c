#include "tests/app/user.hpp"

namespace tjit {
namespace {

using Values = std::vector<double>;

TEST_CASE_METHOD(Doubling, "a compiled folder can be moved, and runs with no compiler, cache or source") {
  const std::string backend = GENERATE(from_range(backends()));
  succeeds("tjit compile g.toml --set k=4 --out built --backend " + backend + " && mv built moved && rm g.toml x.npy");
  CHECK(path_exists(*this / (backend == "cuda" ? "moved/kernels-0.cu" : "moved/kernels-0.c")));
  const std::string bare = backend == "cuda" ? "" : "CC=no-such-compiler ";
  const std::string run = bare + "TJIT_CACHE_DIR=empty tjit run moved --out out";
  CHECK_THAT(debug(run), ContainsSubstring(R"("plan": "compiled folder")"));
  CHECK(values_in("out/y.npy").back() == 20.5);

  save("other", {DType::F32, {2, 3}}, {1, 1, 1, 1, 1, 1});
  CHECK_THAT(debug(run + " -i x=other.npy"), ContainsSubstring(R"("plan": "compiled folder")"));
  CHECK(values_in("out/total.npy") == Values{6});
}

TEST_CASE_METHOD(Doubling, "a compiled folder that does not suit is compiled again, or refused by name") {
  succeeds("tjit compile g.toml --backend omp --out built");
  save_counting("longer", {4, 3});
  CHECK_THAT(shell("tjit run built -i x=longer.npy").out, ContainsSubstring("= 66"));
  const Reply damaged = shell("truncate -s -1 built/plan.bin && tjit run built");
  CHECK_THAT(damaged.err, ContainsSubstring("compiled again"));
  CHECK_THAT(damaged.out, ContainsSubstring("= 15"));
  CHECK_THAT(fails(2, "echo format 99 >>built/tjit-manifest && tjit run built"), ContainsSubstring("has format 99"));
}

TEST_CASE_METHOD(User, "any of a compiled folder's routines runs with no compiler") {
  write("g.toml", R"~(
[inputs]
x = "f32[]"
[state]
s = { init = "1.0", next = "s * 2" }
[routines.reset]
next.s = "x"
[routines.double]
updates = ["s"]
)~");
  const std::string run = "CC=false tjit run built --routine ";
  succeeds("tjit compile g.toml --backend omp --out built");
  CHECK(succeeds(run + "double:3") == "s: f32[] = 8.0\n");
  CHECK(succeeds(run + "double --routine reset --routine double --steps 2 -i x=5") == "s: f32[] = 20.0\n");
  CHECK_THAT(fails(2, run + "reset"), ContainsSubstring("--input"));
}

TEST_CASE_METHOD(User, "compiling needs no value for a typed input") {
  write("g.toml", "[inputs]\nx = 'f32[3]'\n[outputs]\ny = 'x + x'\n");
  save_counting("x", {3});
  succeeds("tjit compile g.toml --backend sync --out built");
  CHECK_THAT(fails(2, "tjit run built"), ContainsSubstring("--input"));
  CHECK_THAT(succeeds("CC=false tjit run built -i x=x.npy"), ContainsSubstring("[0. 2. 4.]"));
}

TEST_CASE_METHOD(Doubling, "a folder says why it is compiled again") {
  struct Case {
    const char* change;
    const char* flags;
    const char* says;
  };
  const Case cases[] = {
      {"true", "--set k=3", "built was compiled for other shapes or settings"},
      {"true", "--opt=0", "built was compiled with other flags"},
      {"rm built/plan.bin", "", "plan.bin is damaged"},
      {"printf xx | dd of=built/plan.bin bs=1 seek=99 conv=notrunc", "", "plan.bin is damaged"},
      {"echo format 0 >>built/tjit-manifest", "", "built has format 0"},
  };
  for (const auto& [change, flags, says] : cases) {
    const Reply reply =
        shell(fmt::format("tjit compile g.toml --backend omp -o built && {} && tjit run built {}", change, flags));
    CHECK_THAT(reply.err, ContainsSubstring(says));
    CHECK_THAT(reply.out, ContainsSubstring("total: f32[] = 15.0"));
  }
}

TEST_CASE_METHOD(Doubling, "code that this machine cannot load is compiled again") {
  // As when the folder was made with a newer C library.
  write("newer-cc", R"(echo 'int absent(void); int use(void) { return absent(); }' >extra.c; cc "$@" extra.c)");
  succeeds("CC='sh newer-cc' tjit compile g.toml --backend omp --out built");
  const Reply reply = shell("tjit run built");
  CHECK_THAT(reply.err, ContainsSubstring("built holds code that does not load here") && ContainsSubstring("absent"));
  CHECK_THAT(reply.out, ContainsSubstring("= 15"));
  CHECK_THAT(fails(3, "CC=no-such-compiler tjit run built"),
             ContainsSubstring("built holds") && ContainsSubstring("C compiler"));
}

#ifdef TJIT_HAS_STANDIN
TEST_CASE_METHOD(Doubling, "a folder for another GPU is compiled again, and with no GPU it is refused by name") {
  succeeds("tjit compile g.toml --backend cuda --arch sm_80 --out built");
  const Reply other = shell("tjit run built");
  CHECK_THAT(other.err, ContainsSubstring("built holds code for sm_80, and this run is on sm_90"));
  CHECK_THAT(other.out, ContainsSubstring("= 15"));
  CHECK_THAT(fails(3, "TJIT_STANDIN_DEVICES=0 tjit run built"),
             ContainsSubstring("built holds code for cuda (sm_80)") && ContainsSubstring("--backend omp"));
  CHECK(succeeds("TJIT_STANDIN_DEVICES=0 tjit run built --backend omp") == other.out);
}

TEST_CASE_METHOD(Doubling, "a folder for this GPU never opens NVRTC") {
  const std::string libraries =
      "LD_DEBUG=files TJIT_CACHE_DIR=empty tjit run {} --backend cuda 2>&1 | grep -c 'file=libnvrtc.*by tjit'";
  succeeds("tjit compile g.toml --backend cuda --out built");
  CHECK(shell(fmt::format(fmt::runtime(libraries), "built")).out == "0\n");
  CHECK(shell(fmt::format(fmt::runtime(libraries), "g.toml")).out != "0\n");
}
#endif

TEST_CASE_METHOD(User, "a folder in an older format is compiled again from its source, with its flags and values") {
  const std::string format = GENERATE("1", "2");
  const std::string folder = TJIT_SOURCE_DIR "/tests/app/format-" + format;
  save("x", {DType::F32, {3}}, {1, 1, 2});
  const Reply reply = shell("tjit run " + folder + " -i x=x.npy --out out");
  CHECK_THAT(reply.err, ContainsSubstring("has format " + format));
  CHECK(values_in("out/y.npy") == Values{10, 20, 60});
  CHECK(values_in("out/total.npy") == Values{180});

  succeeds("cp -r " + folder + " old && tjit compile old --out old");
  CHECK(succeeds("CC=false tjit run old -i x=x.npy") == reply.out);
}

TEST_CASE_METHOD(User, "a folder takes values in place of its inits, and so resumes, with no compiler") {
  write("g.toml", R"~(
[inputs]
x = { type = "f32[3]", init = "arange(3)" }
[weights]
w = { init = "array([1.0, 2.0, 3.0])" }
[state]
a = { init = "ones([3])", next = "a + x * w" }
b = { init = "a * 2", next = "b + a + step" }
)~");
  save("x", {DType::F32, {3}}, {5, 6, 7});
  const std::string backend = " --replicas 2 --backend " + GENERATE(from_range(backends()));
  succeeds("tjit compile g.toml --out built" + backend + " && tjit run built --steps 3 --out saved");
  for (const std::string flags : {" -i saved", " -i x=x.npy", " -i b=x.npy", " -i saved -i x=x.npy"}) {
    const Reply reply = shell("tjit run built --steps 4" + flags);
    CHECK(reply.err.empty());
    CHECK(reply.out == succeeds("tjit run g.toml --steps 4" + backend + flags));
  }
  // The code cannot do without these two inits, and must not pretend to.
  for (const std::string flags : {" -i a=x.npy", " -i w=x.npy"}) {
    const Reply reply = shell("tjit run built --steps 4" + flags);
    CHECK_THAT(reply.err, ContainsSubstring("compiled again"));
    CHECK(reply.out == succeeds("tjit run g.toml --steps 4" + backend + flags));
  }
}

TEST_CASE_METHOD(User, "a folder remembers its replicas, and the command line overrides them") {
  write("g.toml", "[inputs]\nx = { init = '1.0' }\n[outputs]\ny = 'all_reduce(x)'\n");
  succeeds("tjit compile g.toml --backend sync --replicas 2 --out built");
  CHECK(succeeds("CC=false tjit run built") == "y: f32[] = 2.0\n");
  CHECK(succeeds("tjit run built --replicas 1") == "y: f32[] = 1.0\n");
}

TEST_CASE_METHOD(User, "a folder keeps the tensors of a group that the graph only counts") {
  write("g.toml", "[weights]\nnet = { file = 'net' }\n[outputs]\ny = 'net[0] * len(net)'\n");
  save("0", {DType::F32, {}}, {10});
  succeeds(
      "mkdir net && cp 0.npy net && cp 0.npy net/1.npy && tjit compile g.toml --backend sync -o built && rm -r net");
  CHECK(succeeds("CC=false tjit run built") == "y: f32[] = 20.0\n");
}

TEST_CASE_METHOD(Doubling, "compiling replaces a folder whole or not at all, and never a user's file") {
  succeeds("tjit compile g.toml --backend omp --out built && cp -r built before");
  save_counting("large", {100'000, 3});
  CHECK_THAT(fails(3, "ulimit -f 512; tjit compile g.toml -i x=large.npy --backend omp --out built"),
             ContainsSubstring("disk"));
  succeeds("diff -r before built");
  CHECK_THAT(fails(2, "mkdir mine && touch mine/source.toml && tjit compile g.toml --backend omp --out mine"),
             ContainsSubstring("would replace mine/source.toml"));
  CHECK(list_folder(*this / "mine").size() == 1);
}

}  // namespace
}  // namespace tjit
