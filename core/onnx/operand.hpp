#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "core/onnx/phrase.hpp"

namespace tjit::onnx {

/// One of a model's values. Small constants and arithmetic on shapes stay plain numbers for as long as they can, and
/// are written where they are used.
struct Operand {
  enum class Form : uint8_t {
    Tensor,  ///< Also a sequence of tensors, and the None of an input that is left out.
    Number,  ///< A scalar as a plain number.
    Vector,  ///< A tensor of one axis as a tuple of plain numbers.
  };

  Phrase phrase = Phrase::none();  ///< That of a Number or a Vector has a dtype.
  Form form = Form::Tensor;

  bool is(Form other) const { return form == other; }
  Phrase as_tensor() const;
};

/// The longest Vector that is made from a constant.
inline constexpr int64_t kLongestVector = 16;

/// The plain result of a standard operator, if it has one. `arguments` are named as in the operator's row.
std::optional<Operand> fold_shape_arithmetic(std::string_view op, const std::vector<Operand>& inputs,
                                             const Bindings& arguments);

}  // namespace tjit::onnx
