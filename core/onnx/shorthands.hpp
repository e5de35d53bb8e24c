#pragma once

#include "core/onnx/phrase.hpp"

namespace tjit::onnx {

/// What a call in a formula stands for, if it is to a shorthand: a function that exists only during the translation.
/// It sees the formula's `bindings` besides its own arguments.
std::optional<Phrase> expand_shorthand(std::string_view name, const std::vector<Phrase>& arguments,
                                       const Bindings& bindings);

}  // namespace tjit::onnx
