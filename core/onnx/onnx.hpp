#pragma once

#include <string>
#include <string_view>

#include "core/frontend/syntax.hpp"

namespace tjit::onnx {

bool is_model_path(std::string_view path);

/// A model as the document that its graph file would give, with the weights left where they lie. Whatever the model
/// needs and tjit lacks is reported in one error.
Document read_model(const std::string& path);

/// Writes that graph file and its weights to a folder, and gives the graph file's path.
std::string import_model(const std::string& path, const std::string& folder);

}  // namespace tjit::onnx
