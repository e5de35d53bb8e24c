#pragma once

#include <string>
#include <string_view>

#include "core/kernel/dialect.hpp"

namespace tjit {

/// The source of one kernel. What it needs defined goes into `prelude`.
std::string print(const loop::Function& function, std::string_view name, const Dialect& dialect, Prelude& prelude);

/// "f32", or "boolean".
std::string_view scalar_type_name(DType dtype);
/// Empty for any other operation.
std::string_view comparison_operator(ScalarOp op);

}  // namespace tjit
