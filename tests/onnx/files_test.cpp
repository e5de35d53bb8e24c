#include <unistd.h>

#include "tests/catch.hpp"
#include "tests/onnx/models.hpp"

namespace tjit::onnx {
namespace {

Fields negating(const Fields& tensor) { return model(bytes_field(5, tensor) + node("y = Neg(w)") + output("y")); }

Fields external(const std::string& location, const std::string& offset = "2") {
  const auto entry = [](std::string_view key, std::string_view value) {
    return bytes_field(13, bytes_field(1, key) + bytes_field(2, value));
  };
  return negating(tensor_header("w", {DType::I8, {1, 3}}) + integer_field(14, 1) + entry("location", location) +
                  entry("offset", offset));
}

TEST_CASE("elements may be in typed fields, packed or not") {
  const Fields header = tensor_header("w", {DType::I16, {1, 2}});
  const Bench bench;
  check_close(bench.run(negating(header + integer_field(5, -3) + integer_field(5, 300))).at("y"),
              tensor_of("i16([[3, -300]])"));
  check_close(bench.run(negating(header + bytes_field(5, "\1\2"))).at("y"), tensor_of("i16([[-1, -2]])"));
}

TEST_CASE("large weights are right at any offset in the file") {
  const HostTensor weight = tensor_of("wave((70000,))");
  const Bench bench;
  for (const char* name : {"w", "ww", "www", "wwww"})
    check_close(bench.run(model(initializer(name, weight) + output(name))).at(name), weight);
}

TEST_CASE("external data is read from the model's folder, and from nowhere else") {
  const Bench bench;
  const Scratch elsewhere;
  make_folder(bench / "data");
  bench.write("data/w.bin", "..\1\2\3");
  const std::string secret = elsewhere.write("w.bin", "..\1\2\3");
  REQUIRE(symlink(secret.c_str(), (bench / "link.bin").c_str()) == 0);

  for (const bool imports : {false, true})
    check_close(bench.run(external("data/w.bin"), {}, imports).at("y"), tensor_of("i8([[-1, -2, -3]])"));
  for (const std::string& location :
       {secret, std::string("../w.bin"), std::string("data/../../w.bin"), std::string("link.bin")})
    CHECK(bench.error(external(location)) ==
          "m.onnx keeps data in '" + location + "', which is outside the model's folder");
  CHECK(bench.error(external("absent.bin")) == "cannot open absent.bin: No such file or directory");
  CHECK(bench.error(external("data/w.bin", "3")) == "data/w.bin is cut short: it ends before the tensor 'w' does");
  CHECK(bench.error(external("data/w.bin", "-1")) ==
        "m.onnx is damaged, or is no ONNX model: the offset of the tensor 'w' is '-1'");
}

TEST_CASE("one message lists all that is unsupported") {
  const Fields graph = input("x", "f32[3]") + node("a = Unique(x)", bytes_field(3, "first")) + node("b = Unique(a)") +
                       node("c = my.domain.Relu(b)") + node("d = Relu(c, slope=1.0)") + node("e = Cast(d, to=8)") +
                       node("f = Pad(e, x, mode='mirror')") + node("g, h = Abs(f)") + node("y = Gather(g)") +
                       output("y");
  CHECK(Bench().error(model(graph)) == R"(m.onnx needs what tjit does not support:
  Abs that has more than 1 output, at 'g'
  Cast that has the element type string, at 'e'
  Gather that lacks its 'indices', at 'y'
  Pad that has mode='mirror', at 'f'
  Relu that has the attribute 'slope', at 'd'
  Unique, at 'first' and 'b'
  my.domain.Relu, at 'c')");
  for (const int version : {6, 28}) {
    CHECK(Bench().error(model(input("x", "f32[3]") + node("y = Relu(x)") + output("y"), version)) ==
          fmt::format(
              "m.onnx needs what tjit does not support:\n  Relu that is of opset {}, where tjit knows 7 to 27, at 'y'",
              version));
  }
}

TEST_CASE("an error in a node shows the line that it became") {
  const Fields graph = initializer("w", "m") + node("y = MatMul(w, w)") + output("y");
  const std::string message = Bench().error(model(graph));
  CHECK(message.starts_with("m.onnx:7:8: error: "));
  CHECK(message.find("y = \"w @ w\"") != std::string::npos);
}

TEST_CASE("a Resize on which runtimes disagree is refused") {
  const Fields graph =
      initializer("x", "image") + initializer("scales", "f32([1, 1, 1.5, 1.5])") + output("y") +
      node("y = Resize(x, None, scales, mode='linear', coordinate_transformation_mode='align_corners')");
  CHECK(Bench().error(model(graph)).find("runtimes disagree") != std::string::npos);
}

TEST_CASE("a damaged model says what is wrong") {
  const Bench bench;
  const std::string damaged = "m.onnx is damaged, or is no ONNX model: ";
  CHECK(bench.error("") == damaged + "it has no graph with outputs");
  CHECK(bench.error("version https://git-lfs.github.com/spec/v1\n").starts_with("m.onnx is a Git LFS pointer"));
  CHECK(bench.error(model(node("y = Neg(x)") + output("y"))) ==
        damaged + "it uses the value 'x' before any node gives it");
  CHECK(bench.error(negating(tensor_header("w", {DType::F32, {-1, 2}}))) ==
        damaged + "the tensor 'w' has an impossible shape");
  CHECK(bench.error(negating(tensor_header("w", {DType::F32, {2}}) + bytes_field(9, "1234"))) ==
        damaged + "the tensor 'w' is f32[2], which takes 8 bytes, but it holds 4");

  const Fields endless = bytes_field(1, "Again") + bytes_field(5, "y") + node("y = Again()", "", 7);
  CHECK(bench.error(model(node("y = Again()") + output("y")) + bytes_field(25, endless)) ==
        "m.onnx: functions and subgraphs nest deeper than 64, which is the limit");
}

TEST_CASE("a model cut short anywhere is refused, and no changed byte is taken for a bug") {
  const Fields whole =
      model(initializer("w", "m") + initializer("at", "i64([1])") + node("s = Shape(w)") + node("n = Gather(s, at)") +
            node("r = Slice(w, at, n, at)") + node("y = Softmax(r, axis=0)") + output("y"));
  const Bench bench;
  for (size_t at = 0; at < whole.size(); ++at) {
    INFO(at);
    CHECK(bench.error(whole.substr(0, at)).starts_with("m.onnx is damaged"));
    for (const int flipped : {1, 8, 128}) {
      Fields changed = whole;
      changed[at] = static_cast<char>(changed[at] ^ flipped);
      CHECK(!bench.error(changed).starts_with("exit status"));
    }
  }
}

}  // namespace
}  // namespace tjit::onnx
