#pragma once

#include <algorithm>
#include <map>
#include <sstream>
#include <string>

#include "core/frontend/load.hpp"
#include "core/reference/reference.hpp"
#include "core/tensor/inspect.hpp"
#include "core/tensor/result_writer.hpp"
#include "tests/scratch.hpp"

namespace tjit {

/// A folder of small tensor files, in which graphs are loaded and run on the reference interpreter.
///
///     x.npy              f32[2, 3] from 0         v.npy     f64[5] from 0         n.npy   i64[] = 3
///     net.safetensors    layers.0.w, layers.1.w, layers.10.w, layers.2.w: f32[] = the layer's number + 1
///     all.npz            x: f32[1, 3] from 10, other: f32[2]
///     saved/             step = 5, step.b = 7, p.a: f64[2] from 20
class Workbench : public Scratch {
 public:
  Workbench() {
    write_tensors(folder(), {counting("x", DType::F32, {2, 3}), counting("v", DType::F64, {5}),
                             counting("n", DType::I64, {}, 3)});
    std::vector<NamedTensor> layers;
    for (const int layer : {0, 1, 2, 10})
      layers.push_back(counting(fmt::format("layers.{}.w", layer), DType::F32, {}, layer + 1));
    write_tensors(*this / "net.safetensors", layers);
    write_tensors(*this / "all.npz", {counting("x", DType::F32, {1, 3}, 10), counting("other", DType::F32, {2})});
    write_tensors(*this / "saved", {counting("step", DType::I64, {}, 5), counting("step.b", DType::I64, {}, 7),
                                    counting("p.a", DType::F64, {2}, 20)});
  }

  /// `flags` are words such as "set n=1 input x=@x.npy random", where @ is this folder.
  LoadedGraph load(const std::string& graph, const std::string& flags = "") const {
    LoadOptions options;
    std::istringstream words(flags);
    for (std::string flag, value; words >> flag;) {
      if (flag != "random" && flag != "check") words >> value;
      if (const size_t at = value.find('@'); at != std::string::npos) value.replace(at, 1, folder() + '/');
      if (flag == "set") options.settings.push_back(value);
      if (flag == "input") options.inputs.push_back(value);
      if (flag == "output") options.outputs.push_back(value);
      if (flag == "routine") options.routines.push_back(value);
      if (flag == "steps") options.steps = std::stoi(value);
      if (flag == "chunk") options.chunk = value;
      if (flag == "random") options.random = true;
      if (flag == "check") options.check_only = true;
    }
    return load_graph(write("g.toml", graph), options);
  }

  /// Every output and state, by name, as "a=f32[2] [1. 2.]; b=..." with single spaces.
  std::string run(const std::string& graph, const std::string& flags = "") const {
    const LoadedGraph loaded = load(graph, flags);
    const Program& program = loaded.program;
    Interpreter interpreter(program);
    std::map<std::string, HostTensor> results;
    for (const auto [index, steps] : loaded.runs) {
      const std::vector<HostTensor> outputs = interpreter.run(program.routines[index], steps);
      for (size_t i = 0; i < outputs.size(); ++i) results[program.routines[index].outputs[i].name] = outputs[i];
    }
    for (int i = 0; i < std::ssize(program.variables); ++i) {
      if (program.variables[i].role == Variable::Role::State)
        results[program.variables[i].name] = interpreter.value_of(i);
    }
    std::string text;
    for (const auto& [name, tensor] : results) {
      text += fmt::format("{}{}={} {}", text.empty() ? "" : "; ", name, to_string(tensor.type()), summary_of(tensor));
    }
    std::erase(text, '\n');
    text.erase(std::unique(text.begin(), text.end(), [](char a, char b) { return (a == ' ' || a == '[') && b == ' '; }),
               text.end());
    return text;
  }

  std::string error(const std::string& graph, const std::string& flags = "") const {
    return error_of([&] { run(graph, flags); });
  }

 private:
  static NamedTensor counting(std::string name, DType dtype, Shape shape, int first = 0) {
    HostTensor tensor({dtype, std::move(shape)});
    for (int64_t i = 0; i < tensor.type().size(); ++i) tensor.set(i, Scalar::from_int(dtype, first + i));
    return {std::move(name), tensor};
  }
};

}  // namespace tjit
