#include "tests/catch.hpp"
#include "tests/onnx/models.hpp"

namespace tjit::onnx {
namespace {

/// Runs the graph as it is and after `import`, on an input `x`, and compares its output `y`.
void check(const Fields& bytes, const std::string& x, const std::string& y) {
  const Bench bench;
  for (const bool imports : {false, true})
    check_close(bench.run(bytes, {{"x", tensor_of(x)}}, imports).at("y"), tensor_of(y));
}

/// Splits the last axis of `x` in two, the way that exporters spell it.
Fields splitting_graph() {
  return input("x", "f32[batch size, width]") + initializer("layer.weight", "m") + initializer("zero", "i64(0)") +
         initializer("one", "i64(1)") + initializer("two", "i64([2])") + initializer("first", "i64([0])") +
         node("/Shape_output_0 = Shape(x)") + node("rows = Gather(/Shape_output_0, zero)") +
         node("columns = Gather(/Shape_output_0, one)") + node("a = Unsqueeze(rows, first)") +
         node("b = Div(columns, two)") + node("target = Concat(a, two, b, axis=0)") +
         node("/layer/Reshape_output_0 = Reshape(x, target)") + node("unused = Relu(x)") +
         node("y = Mul(/layer/Reshape_output_0, layer.weight)") + output("y");
}

TEST_CASE("an import is readable, with shape arithmetic folded") {
  CHECK(Bench().imported_text(model(splitting_graph())) == R"toml(# Imported from ONNX by tjit.

[inputs]
x = "f32[batch_size, width]"

[weights]
layer_weight = { type = "f32[2, 3]", file = "weights.safetensors", key = "layer_weight" }

[nodes]
layer_Reshape = "reshape(x, (batch_size, 2, width // 2))"

[outputs]
y = "layer_Reshape * layer_weight"
)toml");
}

TEST_CASE("named dimensions take any length") {
  check(model(splitting_graph()), "ones((1, 6))", "m[None]");
  check(model(splitting_graph()), "ones((3, 6))", "stack([m, m, m])");
}

TEST_CASE("names that the language has, or cannot have, become aliases") {
  const Fields graph = input("input.1", "f32[3]") + input("inf", "f32[3]") + node("0 = Add(input.1, inf)") +
                       node("not = Neg(0)") + output("0") + output("not") + output("inf") + output("not");
  const Bench bench;
  for (const bool imports : {false, true}) {
    const Tensors results = bench.run(model(graph), {{"input.1", tensor_of("v")}, {"inf", tensor_of("p")}}, imports);
    CHECK(results.size() == 3);
    check_close(results.at("0"), tensor_of("v + p"));
    check_close(results.at("not"), tensor_of("-v - p"));
    check_close(results.at("inf"), tensor_of("p"));
  }
}

TEST_CASE("an input with an initializer has it as a default") {
  const Fields bytes = model(input("x", "f32[3]") + initializer("x", "v") + node("y = Neg(x)") + output("y"));
  check_close(Bench().run(bytes).at("y"), tensor_of("-v"));
  check(bytes, "p", "-p");
}

TEST_CASE("local functions take attributes, with defaults, and have their own opset") {
  const Fields function = bytes_field(1, "Scaled") + bytes_field(10, "local") + bytes_field(4, "a") +
                          bytes_field(5, "c") + attribute("slope", "0.5", 11) + opset(11, 9) +
                          node("b = LeakyRelu(a, alpha=@slope)", "", 7) + node("c = Softmax(b, axis=@absent)", "", 7);
  const Fields graph = input("x", "f32[2, 2, 2]") + node("u = local.Scaled(x)") +
                       node("w = local.Scaled(x, slope=2.0)") + node("y = Sub(u, w)") + output("y");
  check(model(graph) + bytes_field(25, function), "cube",
        "softmax(leaky_relu(cube, 0.5), (1, 2)) - softmax(leaky_relu(cube, 2), (1, 2))");
}

TEST_CASE("If picks a branch by a shape, and the other may make no sense") {
  const Fields branches = subgraph("then_branch", node("a = Squeeze(x, first)") + output("a")) +
                          subgraph("else_branch", node("b = Neg(x)") + output("b"));
  const Fields bytes = model(input("x", "f32[rows, 3]") + initializer("first", "i64([0])") +
                             initializer("one", "i64([1])") + node("rows = Shape(x, end=1)") +
                             node("is_one = Equal(rows, one)") + node("y = If(is_one)", branches) + output("y"));
  check(bytes, "v[None]", "v");
  check(bytes, "m", "-m");
}

TEST_CASE("If on a constant ignores the other branch") {
  const Fields branches =
      subgraph("then_branch", node("a = Unknown(x)") + output("a")) + subgraph("else_branch", output("x"));
  check(model(input("x", "f32[3]") + initializer("no", "False") + node("y = If(no)", branches) + output("y")), "v",
        "v");
}

TEST_CASE("Scan follows its axes and directions") {
  const Fields body = input("total", "f32[2]") + input("column", "f32[2]") + node("next = Add(total, column)") +
                      output("next") + output("next");
  const Fields graph =
      input("x", "f32[2, length]") + initializer("start", "zeros(2)") + output("y") +
      node(
          "last, y = Scan(start, x, num_scan_inputs=1, scan_input_axes=(1,), scan_input_directions=(1,), "
          "scan_output_axes=(1,), scan_output_directions=(1,))",
          subgraph("body", body));
  check(model(graph), "m", "flip(cumsum(flip(m, 1), 1), 1)");
}

Fields loop_inputs(const std::string& suffix) {
  return input("i" + suffix, "i64[]") + input("go" + suffix, "bool[]") + input("total" + suffix, "f32[]");
}

TEST_CASE("loops nest, and an inner one sees the values of the outer") {
  const Fields inner = loop_inputs("2") + node("item = Gather(row, i2)") + node("next2 = Add(total2, item)") +
                       output("go2") + output("next2");
  const Fields outer = loop_inputs("1") + node("row = Gather(x, i1)") + node("length = Size(row)") +
                       node("next1 = Loop(length, None, total1)", subgraph("body", inner)) + output("go1") +
                       output("next1") + output("next1");
  const Fields graph = input("x", "f32[rows, 3]") + initializer("zero", "f32(0)") + node("count = Shape(x, end=1)") +
                       node("last, y = Loop(count, None, zero)", subgraph("body", outer)) + output("y");
  check(model(graph), "m", "cumsum(sum(m, 1))");
}

TEST_CASE("a Loop stops when its condition fails") {
  const Fields body = loop_inputs("") + node("next = Add(total, total)") + node("more = Less(next, x)") +
                      output("more") + output("next") + output("next");
  const Fields graph = input("x", "f32[]") + initializer("most", "i64(10)") + initializer("yes", "True") +
                       initializer("one", "f32(1)") + node("last, y = Loop(most, yes, one)", subgraph("body", body)) +
                       output("y");
  check(model(graph), "f32(7)", "f32([2, 4, 8])");
}

TEST_CASE("sequences are split, edited and joined") {
  const Fields graph =
      input("x", "f32[2, 3]") + initializer("zero", "i64(0)") +
      node("columns = SplitToSequence(x, axis=1, keepdims=0)") + node("first = SequenceAt(columns, zero)") +
      node("rest = SequenceErase(columns, zero)") + node("turned = SequenceInsert(rest, first)") +
      node("joined = ConcatFromSequence(turned, axis=1, new_axis=1)") + node("none = SequenceEmpty()") +
      node("one = SequenceInsert(none, x, zero)") + node("count = SequenceLength(one)") +
      node("two = SequenceConstruct(x, joined)") + node("y = SequenceAt(two, count)") + output("y");
  check(model(graph), "m", "roll(m, -1, 1)");
}

TEST_CASE("random operators have their distributions, and each node its own values") {
  const Fields graph = input("x", "f32[4000]") + node("a = RandomNormal(shape=(4000,), mean=3.0, scale=2.0)") +
                       node("b = RandomNormalLike(x, mean=3.0)") +
                       node("c = RandomUniform(shape=(4000,), low=1.0, high=5.0)") +
                       node("d = RandomUniformLike(x, high=6.0)") + node("e = Mean(a, b, c, d)") +
                       node("f = ReduceMean(e, keepdims=0)") + node("g = Sub(e, f)") +
                       node("h = ReduceSumSquare(g, keepdims=0)") + output("f") + output("h");
  const Tensors results = Bench().run(model(graph), {{"x", tensor_of("zeros(4000)")}});
  CHECK(std::abs(results.at("f").at(0).as_double() - 3) < 0.05);
  CHECK(std::abs(results.at("h").at(0).as_double() / 4000 - (4 + 1 + 16.0 / 12 + 3) / 16) < 0.05);
}

}  // namespace
}  // namespace tjit::onnx
