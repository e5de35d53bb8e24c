#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/tensor/stored_tensor.hpp"

namespace tjit::onnx {

/// The file that a script's weights name.
inline constexpr std::string_view kWeightsFile = "weights.safetensors";

/// A model in the graph language.
struct Translation {
  std::string text;
  std::vector<StoredTensor> weights;  ///< Each under its key, which is also its name in the text.
};

/// A graph file that is being written. All of its names are distinct, also those inside functions.
class Script {
 public:
  /// An identifier close to `wanted` that nothing else has, and that hides nothing built in.
  std::string claim(std::string_view wanted);

  /// `type` may be empty. The name in files is `public_name`.
  void add_input(const std::string& name, std::string_view public_name, std::string_view type);
  void add_weight(const StoredTensor& tensor, std::string_view public_name);
  /// Inside a function, a local.
  void add_node(const std::string& name, std::string_view expression);
  /// If the expression is `name` itself, that node becomes the output.
  void add_output(const std::string& name, std::string_view public_name, std::string_view expression);

  /// Functions may be opened within functions, though the file has them side by side.
  void open_function(std::vector<std::string> arguments);
  bool is_in_function() const { return !open_.empty(); }
  /// The locals of outer functions that the open one, or `result`, uses. They have to be passed to it.
  std::vector<std::string> captured_names(std::string_view result) const;
  void close_function(const std::string& name, std::string_view result);

  /// The inputs, the outputs, and all that those use.
  Translation finish(std::string_view comment) const;

 private:
  enum class Table : uint8_t { Inputs, Weights, Nodes, Outputs, Functions };

  struct Entry {
    Table table;
    std::string name;
    std::string text;  ///< What follows the name; for a function, all of it.
  };

  struct OpenFunction {
    std::vector<std::string> arguments;
    std::vector<Entry> locals;
  };

  void add(Entry entry);
  std::unordered_set<std::string_view> used_names() const;

  std::unordered_map<std::string, int> claims_;  ///< How often each name has been asked for.
  std::vector<Entry> entries_;
  std::unordered_map<std::string, size_t> positions_;
  std::vector<OpenFunction> open_;
  std::vector<StoredTensor> weights_;
};

/// The helpers: functions in the graph language, for operators that are more than one expression. A blank line ends
/// each, and a script gets a copy of those that it uses.
std::string_view helper_text();
/// Empty if there is no such helper.
std::string_view helper_signature(std::string_view name);

}  // namespace tjit::onnx
