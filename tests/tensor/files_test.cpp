#include <cmath>
#include <cstring>

#include "core/tensor/convert.hpp"
#include "core/tensor/inspect.hpp"
#include "core/tensor/result_writer.hpp"
#include "core/tensor/stored_tensor.hpp"
#include "tests/catch.hpp"
#include "tests/scratch.hpp"

namespace tjit {
namespace {

using namespace std::string_literals;

HostTensor tensor_of(const TensorType& type, const std::vector<double>& values) {
  HostTensor tensor(type);
  for (int64_t i = 0; i < type.size(); ++i)
    tensor.set(i, Scalar::from_double(type.dtype, values.empty() ? static_cast<double>(i) : values[i]));
  return tensor;
}

HostTensor counting(const TensorType& type) { return tensor_of(type, {}); }

bool same(const HostTensor& a, const HostTensor& b) {
  return a.type() == b.type() && std::memcmp(a.data(), b.data(), a.type().bytes()) == 0;
}

StoredTensor member(const std::string& path, std::string_view name) {
  for (const StoredTensor& tensor : open_tensors(path).tensors) {
    if (tensor.name() == name) return tensor;
  }
  fail("no tensor '{}'", name);
}

std::string npy(std::string_view descr, std::string_view shape, const std::string& data, bool fortran = false,
                char version = 1) {
  const std::string header =
      fmt::format("{{'descr': {}, 'fortran_order': {}, 'shape': {}, }}\n", descr, fortran ? "True" : "False", shape);
  return "\x93NUMPY"s + version + '\0' + static_cast<char>(header.size()) + std::string(version == 1 ? 1 : 3, '\0') +
         header + data;
}

std::string safetensors(const std::string& header, const std::string& data) {
  return static_cast<char>(header.size()) + std::string(7, '\0') + header + data;
}

TEST_CASE("every layout of an .npy file is read") {
  const auto [content, summary] = GENERATE(table<std::string, std::string>({
      {npy("'|u1'", "(2, 3)", "\1\2\3\4\5\6"), "[[1 2 3]\n [4 5 6]]"},
      {npy("'|u1'", "(2, 3)", "\1\2\3\4\5\6", true), "[[1 3 5]\n [2 4 6]]"},
      {npy("'>i2'", "(2,)", "\1\0\xff\xfe"s), "[256  -2]"},
      {npy("'<i2'", "(1L,)", "\1\0"s, false, 2), "[1]"},
      {npy("'<f2'", "()", "\0\x3e"s, false, 3), "1.5"},
      {npy("'<V2'", "(2,)", "\xc0\x3f\x20\xc1"), "[  1.5 -10. ]"},
      {npy("'|b1'", "(2,)", "\7\0"s), "[ True False]"},
      {npy("'<f8'", "(0, 3)", "", true), "[]"},
  }));
  const Scratch scratch;
  CHECK(summary_of(member(scratch.write("x.npy", content), "").read()) == summary);
}

TEST_CASE("a file that cannot be read is named, with the reason") {
  const std::string entry = R"({"":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}})";
  const auto [content, message] = GENERATE_COPY(table<std::string, std::string>({
      {"", "x is empty"},
      {"1,2,3\n4,5,6\n", "x is not an .npy, .npz or .safetensors file"},
      {"version https://git-lfs.github.com/spec/v1\n", "x is a Git LFS pointer"},
      {"\x93NUMPY\1", "x is cut short inside its header"},
      {npy("'<f4'", "(2,)", "1234567"), "x is cut short: f32[2] takes 8 bytes, and it holds 7"},
      {"\x93NUMPY\1\0\x0e\0{'shape': (2,)}"s, "its header has no valid fortran_order"},
      {npy("'|O'", "(1,)", ""), "x holds pickled Python objects"},
      {"\x80\4\x95 and more", "x is a Python pickle"},
      {npy("'<V1'", "(1,)", "1"), "x holds 8-bit floats"},
      {npy("'<c8'", "(1,)", ""), "x holds complex numbers"},
      {npy("[('a', '<f4')]", "(1,)", ""), "x holds a structured array"},
      {npy("'<f4'", "(-1,)", ""), "x is damaged: its header has no valid shape"},
      {npy("'<f4'", "(4294967296, 4294967296)", ""), "too large for any file"},
      {npy("'<f4'", "()", "1234", false, 4), "x has version 4"},
      {"PK\3\4 and no more", "x is damaged or cut short"},
      {safetensors("{oops", ""), "x is damaged: its header is not JSON"},
      {safetensors(R"({"":3})", ""), "it lacks a dtype, a shape or its offsets"},
      {safetensors(entry, "1234"), "'' in x is cut short"},
      {safetensors(R"({"":{"dtype":"F32","shape":[3],"data_offsets":[0,8]}})", ""), "f32[3] does not take 8 bytes"},
      {safetensors(R"({"":{"dtype":"F8_E4M3","shape":[],"data_offsets":[0,1]}})", "1"), "has the dtype F8_E4M3"},
  }));
  const Scratch scratch;
  const std::string path = scratch.write("x", content);
  CHECK_THAT(scratch.error_of([&] { member(path, "").read(); }), ContainsSubstring(message));
}

TEST_CASE("archives from NumPy and safetensors are read, whole and in slices, whatever else they hold") {
  const auto [file, name] = GENERATE(table<std::string, std::string>({{"compressed.npz", "plain"},
                                                                      {"compressed.npz", "fortran"},
                                                                      {"compressed.npz", "big_endian"},
                                                                      {"mixed.safetensors", "plain"}}));
  const StoredTensor stored = member(TJIT_SOURCE_DIR "/tests/tensor/data/" + file, name);
  CHECK(same(stored.read(), counting({DType::F32, {2, 3, 4}})));
  CHECK(same(stored.read_slice(1, 2, 1), tensor_of({DType::F32, {2, 1, 4}}, {8, 9, 10, 11, 20, 21, 22, 23})));
  CHECK(same(stored.read_slice(2, 1, 1), tensor_of({DType::F32, {2, 3, 1}}, {1, 5, 9, 13, 17, 21})));
  CHECK(same(stored.read_slice(0, 0, 1), counting({DType::F32, {1, 3, 4}})));
}

TEST_CASE("a large tensor is aligned in memory even if it is not in its file") {
  const HostTensor tensor = counting({DType::F32, {100000}});
  const std::string data(reinterpret_cast<const char*>(tensor.data()), tensor.type().bytes());
  const Scratch scratch;
  const std::string header =
      R"({"":{"dtype":"F32","shape":[100000],"data_offsets":[0,400000]}})" + std::string(GENERATE(0, 1, 2), ' ');
  const HostTensor read = member(scratch.write("x", safetensors(header, data)), "").read();
  CHECK(reinterpret_cast<uintptr_t>(read.data()) % 4 == 0);
  CHECK(same(read, tensor));
}

TEST_CASE("results of every dtype come back, and no name leads outside their place") {
  const Scratch scratch;
  const std::string place = GENERATE("out", "out.npz", "out.safetensors");
  std::vector<NamedTensor> results{{"../up", counting({DType::F32, {}})}, {"é%2F", counting({DType::F64, {0, 2}})}};
  for (const DTypeInfo& row : kDTypes) results.push_back({std::string(row.name), counting({row.dtype, {3, 1}})});
  write_tensors(scratch / place, results);
  CHECK(list_folder(scratch.folder()) == std::vector{place});
  for (const auto& [name, tensor] : results) {
    const bool widens = name == "bf16" && place != "out.safetensors";
    CHECK(same(member(scratch / place, name).read(), widens ? convert(tensor, DType::F32, "") : tensor));
  }
}

TEST_CASE("a result is written in slices, over a file that is still mapped") {
  const Scratch scratch;
  const std::string place = scratch / GENERATE("out", "out.npz", "out.safetensors");
  const HostTensor old = counting({DType::I32, {100000}});
  write_tensors(place, {{"y", old}});
  const HostTensor mapped = member(place, "y").read();

  ResultWriter writer(place, {{"y", {DType::I32, {2, 3}}}});
  writer.write_slice(0, 1, 2, tensor_of({DType::I32, {2, 1}}, {2, 5}));
  writer.write_slice(0, 1, 0, tensor_of({DType::I32, {2, 2}}, {0, 1, 3, 4}));
  CHECK(member(place, "y").type() == old.type());
  writer.publish();
  CHECK(same(member(place, "y").read(), counting({DType::I32, {2, 3}})));
  CHECK(same(mapped, old));
}

TEST_CASE("an .npy file takes one result") {
  const Scratch scratch;
  const NamedTensor result{"y", counting({DType::U8, {2}})};
  write_tensors(scratch / "y.npy", {result});
  CHECK_THAT(scratch.error_of([&] {
    write_tensors(scratch / "y.npy", {result, result});
  }),
             ContainsSubstring("y.npy can hold one result, and there are 2"));
  CHECK(same(member(scratch / "y.npy", "").read(), result.tensor));
}

TEST_CASE("a place that cannot take results is refused before any are computed") {
  const Scratch scratch;
  const std::string file = scratch.write("notes", "kept");
  CHECK_THAT(scratch.error_of([&] { write_tensors(file, {}); }), ContainsSubstring("notes: it is a file"));
  CHECK_THAT(scratch.error_of([&] {
    write_tensors(scratch / "out", {{std::string(300, 'y'), counting({})}});
  }),
             ContainsSubstring("too long"));
  CHECK_THAT(scratch.error_of([&] {
    write_tensors(scratch / "out.safetensors", {{"__metadata__", counting({})}});
  }),
             ContainsSubstring("cannot hold a tensor named __metadata__"));
  CHECK(list_folder(scratch.folder()) == std::vector{"notes"s});
}

TEST_CASE("conversion rounds as a single element does") {
  const DType half = GENERATE(DType::F16, DType::BF16);
  HostTensor halves({half, {65536}});
  HostTensor floats({DType::F32, {65536}});
  for (uint64_t i = 0; i < 65536; ++i) {
    halves.set(static_cast<int64_t>(i), {half, i});
    // Every exponent, with low bits that are on a tie, or just beside one.
    floats.set(static_cast<int64_t>(i), {DType::F32, (i << 16U) + (i * 7 % 16 << 12U) + i % 3 / 2});
  }
  for (const auto& [tensor, to] : {std::pair{halves, DType::F32}, std::pair{floats, half}}) {
    HostTensor expected({to, {65536}});
    for (int64_t i = 0; i < 65536; ++i) expected.set(i, tensor.at(i));
    CHECK(difference_between(convert(tensor, to, ""), expected, {}).value_or("equal") == "equal");
  }
}

TEST_CASE("an integer is converted only if it fits") {
  const Scratch scratch;
  CHECK(same(convert(counting({DType::I64, {256}}), DType::U8, "x.npy"), counting({DType::U8, {256}})));
  CHECK(scratch.error_of([] {
    convert(counting({DType::I64, {257}}), DType::U8, "x.npy");
  }) == "x.npy is i64[257] and holds 256, which does not fit the declared u8");
  CHECK(!is_convertible(DType::F32, DType::I32));
  CHECK(!is_convertible(DType::U8, DType::Bool));
}

TEST_CASE("a summary looks like NumPy's") {
  const double inf = HUGE_VAL;
  CHECK(summary_of(tensor_of({DType::F32, {}}, {2})) == "2.0");
  CHECK(summary_of(tensor_of({DType::F32, {4}}, {0.1, -12.25, 3, -inf})) == "[  0.1  -12.25   3.     -inf]");
  CHECK(summary_of(tensor_of({DType::F64, {2}}, {1e-5, 2.5})) == "[1.0e-05 2.5e+00]");
  CHECK(summary_of(counting({DType::I32, {2, 1, 2}})) == "[[[0 1]]\n\n [[2 3]]]");
  CHECK(summary_of(counting({DType::I32, {2000}})) == "[   0    1    2 ... 1997 1998 1999]");
  CHECK(summary_of(counting({DType::I32, {1001, 1}})) == "[[   0]\n [   1]\n [   2]\n ...\n [ 998]\n [ 999]\n [1000]]");
  CHECK(summary_of(HostTensor({DType::U8, Shape(22, 2)})).size() < 50000);
}

TEST_CASE("a comparison gives the count and the worst element") {
  const double nan = std::nan("");
  const HostTensor actual = tensor_of({DType::F32, {2, 2}}, {nan, 1, 2, HUGE_VAL});
  const Tolerance tolerance = default_tolerance(DType::F32);
  CHECK(!difference_between(actual, tensor_of({DType::F64, {2, 2}}, {nan, 1.00001, 2, HUGE_VAL}), tolerance));
  CHECK(difference_between(actual, tensor_of({DType::F32, {2, 2}}, {nan, 1.5, 4, HUGE_VAL}), tolerance) ==
        "2 of 4 elements differ by more than rtol=0.0001 and atol=1e-06; the worst, at [1, 0], is 2 where 4 was "
        "expected");
  CHECK(difference_between(actual, counting({DType::F32, {4}}), tolerance) ==
        "it is f32[2, 2], and f32[4] was expected");
  HostTensor large = tensor_of({DType::I64, {}}, {0x1p60});
  large.set(0, Scalar::from_int(DType::I64, large.at(0).as_int() + 1));
  CHECK(difference_between(large, tensor_of({DType::I64, {}}, {0x1p60}), {}).has_value());
}

}  // namespace
}  // namespace tjit
