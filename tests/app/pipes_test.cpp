#include "tests/app/user.hpp"

namespace tjit {
namespace {

using Values = std::vector<double>;

TEST_CASE_METHOD(Doubling, "one run's results are piped into the next") {
  const std::string backend = " --backend " + GENERATE(from_range(backends()));
  write("next.toml", "[inputs]\ny = 'f32[n, 3]'\ntotal = 'f32[]'\n[outputs]\nz = 'sum(y) - total'\n");
  const Reply reply = shell("tjit run g.toml --out -" + backend + " | tjit run next.toml --input -" + backend);
  CHECK(reply.out == "z: f32[] = 18.0\n");
  CHECK_THAT(reply.err, ContainsSubstring("total: f32[] = 15.0"));
  CHECK(succeeds("tjit run g.toml --chunk rows=1 --output y -o -" + backend +
                 " | tjit run next.toml -i y=- -i total=1" + backend) == "z: f32[] = 32.0\n");
}

TEST_CASE_METHOD(Doubling, "standard input or any other pipe may hold any kind of tensor file, of any size") {
  save_counting("x", {GENERATE(2, 100'000), 3});
  const std::string file = GENERATE("x.npy", "x.npz", "x.safetensors");
  const std::string run = "tjit run g.toml --backend sync --output ";
  succeeds(run + "x --out " + file);
  const std::string expected = succeeds(run + "total");
  CHECK(succeeds(fmt::format("cat {} | {}total -i x=-", file, run)) == expected);
  CHECK(succeeds(fmt::format("{}total -i x=- <{}", run, file)) == expected);
  CHECK(succeeds(fmt::format("{}total -i x=<(cat {})", run, file)) == expected);
  succeeds(fmt::format("mkfifo pipe; cat {} >pipe & tjit verify g.toml --backend sync,omp -i x=pipe", file));
  succeeds(fmt::format("cat {} | {}x --expect x=-", file, run));
  CHECK_THAT(succeeds(fmt::format("cat {} | tjit show -", file)), ContainsSubstring(", 3], "));
}

TEST_CASE_METHOD(Doubling, "standard input may hold the graph, whose files are then in the working folder") {
  CHECK(succeeds("cat g.toml | tjit run - --backend sync") == succeeds("tjit run g.toml --backend sync"));
  CHECK(numbers_after("runs", succeeds("cat g.toml | tjit bench - --backend sync,omp --runs 2 --json")) ==
        Values{2, 2});
  succeeds("cat g.toml | tjit compile - --backend sync --out built && CC=false tjit run built");
  CHECK(fails(2, "printf '[outputs]\\ny = \"z\"' | tjit check -").starts_with("<stdin>:2:6: error:"));
}

TEST_CASE_METHOD(Doubling, "a stream that cannot serve is refused") {
  const std::pair<const char*, const char*> cases[] = {
      {"tjit run g.toml -i x=- </dev/null", "<stdin> is empty"},
      {"head -c 140 x.npy | tjit run g.toml -i x=-", "<stdin> is cut short"},
      {"tjit run g.toml -i x=/dev/zero", "/dev/zero: it is a folder or a device"},
      {"tjit run - -i x=- <g.toml", "not both"},
      {"tjit compile g.toml --out -", "writes a folder"},
      {"tjit run g.toml --out - --save-every 2", "--save-every"},
  };
  for (const auto& [command, says] : cases) CHECK_THAT(fails(2, command), ContainsSubstring(says));
  CHECK_THAT(on_terminal("tjit run g.toml --out -"), ContainsSubstring("is a terminal"));
  CHECK_THAT(on_terminal("tjit show -"), ContainsSubstring("is a terminal"));
  CHECK(shell("tjit run g.toml --backend sync --expect y=x.npy --out -").out.empty());
}

}  // namespace
}  // namespace tjit
