#include "tests/app/user.hpp"
#include "tests/onnx/models.hpp"

namespace tjit::onnx {
namespace {

TEST_CASE_METHOD(User, "every command takes an ONNX model") {
  const std::string backend = " --backend " + GENERATE(from_range(backends()));
  write("m.onnx", model(input("input.1", "f32[batch, 3]") + initializer("w", "m") +
                        node("h = Gemm(input.1, w, transB=1)") + node("y = Relu(h)") + output("y")));
  save_counting("x", {2, 3});
  succeeds("tjit import m.onnx --out imported && tjit compile m.onnx --set batch=2 --out compiled" + backend);
  for (const char* graph : {"m.onnx", "imported/graph.toml", "compiled"}) {
    succeeds(fmt::format("tjit run {} -i input.1=x.npy --out out{}", graph, backend));
    CHECK(values_in("out/y.npy") == std::vector<double>{4, 15, 10, 33});
  }
  CHECK(succeeds("tjit check m.onnx --set batch=5").find("f32[5, 2]") != std::string::npos);
  CHECK(succeeds("cat m.onnx | tjit check - --set batch=5") == succeeds("tjit check m.onnx --set batch=5"));
  CHECK(succeeds("tjit check <(cat m.onnx) --set batch=5") == succeeds("tjit check m.onnx --set batch=5"));
  succeeds("tjit verify m.onnx -i input.1=x.npy" + backend);
}

TEST_CASE_METHOD(User, "kernels read weights at any offset in a model") {
  const std::string backend = GENERATE(from_range(backends()));
  for (const std::string name : {"w", "ww"}) {
    write("m.onnx", model(input("x", "f32[5, 299]") + initializer(name, "wave((299, 301))") +
                          node("y = MatMul(x, " + name + ")") + output("y")));
    succeeds("tjit verify m.onnx --random --backend " + backend);
  }
}

TEST_CASE_METHOD(User, "an index out of range in a model shows the line that its node became") {
  write("m.onnx", model(input("i", "i64[]") + initializer("w", "m") + node("y = Gather(w, i)") + output("y")));
  CHECK_THAT(fails(2, "tjit run m.onnx -i i=99 --backend sync"),
             ContainsSubstring("in 'y', index 99 ") && ContainsSubstring("\n  y = \""));
}

TEST_CASE_METHOD(User, "a model that cannot be imported leaves nothing behind") {
  write("m.onnx", model(input("x", "f32[3]") + node("y = Unique(x)") + output("y")));
  CHECK(fails(2, "tjit import m.onnx --out imported") ==
        "tjit: error: m.onnx needs what tjit does not support:\n  Unique, at 'y'\n");
  CHECK(!path_exists(*this / "imported"));
}

}  // namespace
}  // namespace tjit::onnx
