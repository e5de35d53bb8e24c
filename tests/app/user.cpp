#include "tests/app/user.hpp"

#include <sys/wait.h>

#include <numeric>

#include "core/tensor/result_writer.hpp"
#include "core/tensor/stored_tensor.hpp"

namespace tjit {

std::vector<std::string> User::backends() {
#ifdef TJIT_HAS_STANDIN
  return {"sync", "omp", "cuda"};
#else
  return {"sync", "omp"};
#endif
}

Reply User::shell(const std::string& script) const {
  static const Scratch cache;
  write(".script", fmt::format("cd '{}'\nexport PATH='{}':$PATH TJIT_CACHE_DIR='{}'\n{}\n", folder(),
                               folder_of(TJIT_BINARY), cache / "tjit", script));
  const int status =
      std::system(fmt::format("bash '{0}/.script' </dev/null >'{0}/.out' 2>'{0}/.err'", folder()).c_str());
  return {WEXITSTATUS(status), read_file(*this / ".out"), read_file(*this / ".err")};
}

std::string User::succeeds(const std::string& script) const {
  const Reply reply = shell(script);
  CAPTURE(script, reply.out, reply.err);
  REQUIRE(reply.status == 0);
  return reply.out;
}

std::string User::fails(int status, const std::string& script) const {
  const Reply reply = shell(script);
  CAPTURE(script, reply.out, reply.err);
  REQUIRE(reply.status == status);
  return reply.err;
}

std::string User::on_terminal(const std::string& script) const {
  write(".typed", script);
  return succeeds("TERM=xterm NO_COLOR= script --quiet --command 'bash .typed' /dev/null");
}

std::string User::debug(const std::string& command) const {
  succeeds(command + " --debug=debug.json");
  return read_file(*this / "debug.json");
}

void User::save(const std::string& name, const TensorType& type, const std::vector<double>& values) const {
  HostTensor tensor(type);
  for (int64_t i = 0; i < std::ssize(values); ++i) tensor.set(i, Scalar::from_double(type.dtype, values[i]));
  write_tensors(folder(), {{name, tensor}});
}

void User::save_counting(const std::string& name, const Shape& shape) const {
  std::vector<double> values(element_count(shape));
  std::iota(values.begin(), values.end(), 0);
  save(name, {DType::F32, shape}, values);
}

std::vector<double> User::values_in(const std::string& file) const {
  const HostTensor tensor = open_tensors(*this / file).tensors.at(0).read();
  std::vector<double> values;
  for (int64_t i = 0; i < tensor.type().size(); ++i) values.push_back(tensor.at(i).as_double());
  return values;
}

Doubling::Doubling() {
  write("g.toml", R"~(
[params]
k = 2
[inputs]
x = { type = "f32[rows, 3]", file = "x.npy" }
[nodes]
scaled = "x * k"
[outputs]
y = "scaled + 0.5"
total = "sum(x)"
)~");
  save_counting("x", {2, 3});
}

std::vector<double> numbers_after(const std::string& key, const std::string& json) {
  const std::string label = '"' + key + "\":";
  std::vector<double> numbers;
  for (size_t at = json.find(label); at != std::string::npos; at = json.find(label, at + 1)) {
    numbers.push_back(std::strtod(json.c_str() + at + label.size(), nullptr));
  }
  return numbers;
}

}  // namespace tjit
