#include <fmt/format.h>

#include "tests/app/user.hpp"

namespace tjit {
namespace {

/// Three kernels in a row. Each has a constant of its own, by which a fault can find it.
constexpr const char* kChain = R"toml([inputs]
x = 'f32[40, 48]'
[functions."scaled(a)"]
wider = 'a * 1.375'
return = 'cumsum(wider, axis=1)'
[nodes]
first = 'cumsum(x + 0.625, axis=0)'
second = 'scaled(first)'
[outputs]
y = 'cumsum(second * 2.125, axis=0)'
)toml";

/// A user whose compilers alter the generated source first.
struct Saboteur : User {
  Saboteur() {
    write("faulty-cc", R"(for word; do case $word in *.c) sed -i -E "$FAULT" "$word";; esac; done; cc "$@")");
    // The stand-in for a GPU passes each source through sed, on its way to the host's compiler.
    make_folder(*this / "faulty");
    write("faulty/sed", "#!/bin/sh\nPATH=${PATH#*:}\nsed -E \"$FAULT\" | sed \"$@\"\n");
  }

  /// The report of a verify that must fail. `fault` is a script for sed.
  std::string verify_with(const std::string& fault, const std::string& backend, const std::string& flags = "") const {
    const Reply reply =
        shell(fmt::format("chmod +x faulty/sed; rm -rf cache; {} FAULT='{}' TJIT_CACHE_DIR=cache tjit verify g.toml "
                          "--random --backend {} {}",
                          backend == "cuda" ? "PATH=$PWD/faulty:$PATH" : "CC='sh faulty-cc'", fault, backend, flags));
    CAPTURE(reply.out, reply.err);
    REQUIRE(reply.status == 1);
    return reply.out;
  }
};

}  // namespace

TEST_CASE_METHOD(User, "verify passes sound kernels on every backend, and compares the backends") {
  write("g.toml", kChain);
  const std::string out =
      succeeds(fmt::format("tjit verify g.toml --random --check-finite --backend {}", fmt::join(backends(), ",")));
  for (const std::string& backend : backends()) {
    CHECK_THAT(out, ContainsSubstring(backend + ": every kernel is within rounding") &&
                        ContainsSubstring(backend + ": y: f32[40, 48] agrees"));
  }
  CHECK_THAT(out, ContainsSubstring("sync and omp: every result is the same") &&
                      ContainsSubstring("no node produces a NaN") && !ContainsSubstring("checked only through"));
}

TEST_CASE_METHOD(User, "verify follows layouts, rewrites, packed weights, states and replicas") {
  write("g.toml", R"toml([inputs]
image = 'f32[1, 16, 6, 6]'
long = 'f32[70001]'
q = 'bf16[16, 16]'
[weights]
filter = 'f32[16, 16, 3, 3]'
[state]
memory = { init = 'zeros([8, 16])', next = 'dynamic_update(memory, mean(features, axis=(2, 3)), step, axis=0)' }
turned = { init = 'normal([16, 16], seed=replica)', next = 'turned.T + all_reduce(turned) / 4' }
[nodes]
features = 'max_pool(relu(conv(relu(conv(image, filter * 2, padding=1)), filter)), 2)'
[outputs]
peak = 'argmax(long)'
total = 'sum(long * long)'
mixed = 'attention(q[None], q[None], q[None], causal=True)'
best = 'topk(long[:300], 3)[1]'
latest = 'scatter(zeros([4, 16]), arange(2056) * 3 % 4 * (long[:2056] > 0), reshape(long[:2056 * 16], [-1, 16]))'
)toml");
  const std::string backend = GENERATE(from_range(backends()));
  CHECK_THAT(succeeds("tjit verify g.toml --random --backend " + backend +
                      (backend == "sync"  ? " --steps 4"
                       : backend == "omp" ? " --replicas 2 --streams 2"
                                          : "")),
             ContainsSubstring("every kernel is within rounding"));
}

#ifdef TJIT_HAS_STANDIN
TEST_CASE_METHOD(User, "verify allows for TF32 when it was asked for") {
  write("g.toml", "[inputs]\nx = 'f32[40, 48]'\n[outputs]\ny = 'x @ x.T'\n");
  CHECK_THAT(succeeds("tjit verify g.toml --random --backend cuda --precision tf32"), ContainsSubstring("agrees"));
}
#endif

TEST_CASE_METHOD(Saboteur, "verify names the first faulty kernel, with its nodes, lines and worst element") {
  write("g.toml", kChain);
  const std::string backend = GENERATE(from_range(backends()));
  const std::string out = verify_with("s/1\\.375f/1.376f/; s/2\\.125f/3.0f/", backend);
  // On a GPU, so small a graph may be one kernel.
  if (backend != "cuda")
    CHECK_THAT(out, ContainsSubstring("kernel1 is") && !ContainsSubstring("first:7") && !ContainsSubstring("y:10"));
  CHECK_THAT(out,
             ContainsSubstring("is the first kernel that diverges") && ContainsSubstring("second/scaled/wider:4") &&
                 ContainsSubstring("of 1920 elements differ; the worst, at [") && ContainsSubstring("was expected") &&
                 ContainsSubstring("rounding does not explain it") && ContainsSubstring("y: f32[40, 48] differs"));
}

TEST_CASE_METHOD(Saboteur, "verify finds a fault that the results hide, in the step in which it shows") {
  write("g.toml",
        "[inputs]\nx = 'f32[40, 48]'\n[nodes]\nhidden = 'cumsum(where(step == 2, x * 1.375, x), axis=0)'\n"
        "[outputs]\ny = 'hidden.T @ hidden'\n");
  CHECK_THAT(verify_with("s/1\\.375f/1.5f/", "sync", "--steps 5"),
             ContainsSubstring("in step 3 of routine main") && ContainsSubstring("value: hidden:4, f32[40, 48]") &&
                 ContainsSubstring("y: f32[48, 48] agrees"));
}

TEST_CASE_METHOD(Saboteur, "verify blames the right one of the kernels that fill one tensor, and looks at the set-up") {
  write("g.toml",
        "[inputs]\nx = 'f32[9]'\n[weights]\nw = 'f32[9]'\n[nodes]\nfixed = 'cumsum(w * 2.125)'\nthird = 'sin(x * "
        "1.375)'\n"
        "[outputs]\ny = 'concatenate([x, -x, third, x * x, x + fixed, abs(x)])'\n");
  CHECK_THAT(verify_with("s/1\\.375f/1.5f/", "sync"),
             ContainsSubstring("launch 2 in step 1") && ContainsSubstring("third:7"));
  CHECK_THAT(verify_with("s/2\\.125f/1.5f/", "sync"),
             ContainsSubstring("in the set-up") && ContainsSubstring("fixed:6"));
}

TEST_CASE_METHOD(Saboteur, "verify finds a wrong winner, and a kernel that does nothing") {
  write("g.toml", "[inputs]\nx = 'f32[40, 48]'\n[outputs]\ny = 'argmax(sin(x * 1.375), axis=1)'\n");
  CHECK_THAT(verify_with("s/1\\.375f/3.0f/", "sync"), ContainsSubstring("rounding does not explain it"));
  CHECK_THAT(verify_with("/kernel0/ s/scratch\\) \\{$/& return;/", "sync"),
             ContainsSubstring("kernel0 is the first kernel that diverges"));
}

TEST_CASE_METHOD(Saboteur, "verify names a faulty kernel that puts an index out of range") {
  write("g.toml",
        "[inputs]\nx = 'f32[40]'\n[nodes]\nat = 'cumsum(astype(abs(tanh(x)) * 1.375, i32))'\n[outputs]\ny = 'x[at]'\n");
  CHECK_THAT(verify_with("s/1\\.375f/99.0f/", "sync"), ContainsSubstring("is the first kernel that diverges"));
}

TEST_CASE_METHOD(User, "verify tells rounding from a fault") {
  write("g.toml", "[inputs]\nx = 'f32[40, 300]'\n[outputs]\ny = 'x @ x.T'\n");
  save_counting("x", {40, 300});
  const Reply strict = shell("tjit verify g.toml -i x=x.npy --backend sync --rtol 0 --atol 0");
  CHECK(strict.status == 1);
  CHECK_THAT(strict.out, ContainsSubstring("kernel0 is the first kernel outside the tolerance") &&
                             ContainsSubstring("this is within what rounding explains") &&
                             !ContainsSubstring("diverges"));

  write("g.toml", "[inputs]\nx = 'f32[40, 300]'\n[outputs]\ny = 'sum(x + 1e4, axis=1) - 3e6'\n");
  CHECK_THAT(shell("tjit verify g.toml --random --backend sync").out,
             ContainsSubstring("rounding that the graph magnifies"));
}

TEST_CASE_METHOD(User, "--check-finite names the first node to produce a NaN or an infinity") {
  const auto [nodes, status, expected] = GENERATE(table<std::string, int, std::string>({
      {"a = 'x - 2'\nb = 'log(a)'\nc = 'b * 2'", 1,
       "b:5 is the first node to produce a NaN, in step 1 of routine main: 2 of 4 elements, first NaN at [0], from log "
       "of -2"},
      {"a = '1 / x'\nb = 'a - a'\nc = 'where(isnan(b), 0, b)'", 1, "a:4 is the first node to produce an infinity"},
      {"c = 'f(x)'\n[functions.\"f(v)\"]\nroot = 'sqrt(v - 1)'\nreturn = 'root + 1'", 1, "c/f/root:6 is the first"},
      {"c = 'exp(x * 25 * astype(step, f32))'", 1, "c:4 is the first node to produce an infinity, in step 3"},
      {"c = 'x + inf'", 1, "c:4 is the first node to hold"},
      {"c = 'where(x > 0, log(x), 0)'", 0, "no node produces"},
      {"a = 'where(x > 0, x, -inf)'\nc = 'softmax(a)'", 0, "no node produces"},
  }));
  save_counting("x", {4});
  write("g.toml", "[inputs]\nx = { file = 'x.npy' }\n[nodes]\n" + nodes + "\n[outputs]\ny = 'c'\n");
  const Reply reply = shell("tjit verify g.toml --check-finite --steps 3 --backend sync");
  CHECK(reply.status == status);
  CHECK_THAT(reply.out, ContainsSubstring(expected));
}

TEST_CASE_METHOD(Saboteur, "--check-finite names an input, and a kernel that makes a NaN of its own") {
  write("g.toml", kChain);
  CHECK_THAT(verify_with("s/1\\.375f/(0.0f \\/ 0.0f)/", GENERATE(from_range(backends())), "--check-finite"),
             ContainsSubstring("is the first to produce a NaN") && ContainsSubstring("second/scaled/wider:4"));
  write("g.toml", "[inputs]\nx = 'f32[]'\n[outputs]\ny = 'x + 1'\n");
  CHECK_THAT(verify_with("", "sync", "--check-finite -i x=nan"), ContainsSubstring("x:2 is not finite as it is given"));
}

TEST_CASE_METHOD(User, "verify runs the plan that a compiled folder holds") {
  write("g.toml", "[inputs]\nx = 'f32[32, 64]'\n[weights]\nw = 'f32[64, 256]'\n[outputs]\ny = 'x @ w'\n");
  succeeds("tjit compile g.toml --random --steps 10 --backend sync --out built");
  CHECK_THAT(succeeds("CC=no-such-compiler tjit verify built --random --steps 1"),
             ContainsSubstring("every kernel is within rounding"));
}

}  // namespace tjit
