#include "core/onnx/onnx.hpp"

#include "core/frontend/toml_reader.hpp"
#include "core/onnx/translator.hpp"
#include "core/support/staging.hpp"
#include "core/support/text.hpp"
#include "core/tensor/result_writer.hpp"

namespace tjit::onnx {
namespace {

constexpr std::string_view kGraphFile = "graph.toml";

Translation translate(const std::string& path) {
  Model model(path);
  return Translator(model).run();
}

/// One at a time, so that they need not fit in memory together.
void write_weights(const std::string& path, const std::vector<StoredTensor>& weights) {
  std::vector<NamedType> types;
  for (const StoredTensor& weight : weights) types.push_back({weight.name(), weight.type()});
  ResultWriter writer(path, std::move(types));
  for (size_t i = 0; i < weights.size(); ++i) writer.write(i, weights[i].read());
  writer.publish();
}

}  // namespace

bool is_model_path(std::string_view path) { return lower_case(path).ends_with(".onnx"); }

Document read_model(const std::string& path) {
  Translation translation = translate(path);
  Document document = parse_toml(SourceFile(path, std::move(translation.text)));
  auto weight = translation.weights.begin();
  for (Definition& definition : document.definitions) {
    if (definition.kind == Definition::Kind::Weight) definition.stored = *weight++;
  }
  return document;
}

std::string import_model(const std::string& path, const std::string& folder) {
  const Translation translation = translate(path);
  parse_toml(SourceFile(path, translation.text));  // Names that are not UTF-8 fail here, and not when it is run.
  Staging staging(folder);
  std::vector<std::string> names{std::string(kGraphFile)};
  write_file(staging.path_of(kGraphFile), translation.text);
  if (!translation.weights.empty()) {
    names.emplace_back(kWeightsFile);
    write_weights(staging.path_of(kWeightsFile), translation.weights);
  }
  staging.publish(names);
  return join_path(folder, kGraphFile);
}

}  // namespace tjit::onnx
