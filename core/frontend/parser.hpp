#pragma once

#include "core/frontend/lexer.hpp"
#include "core/frontend/syntax.hpp"

namespace tjit {

/// Of brackets; and, counted apart, of prefix operators, powers and conditionals.
inline constexpr int kDeepestNesting = 200;

Expression parse_expression(const Snippet& snippet);
/// `f32[batch, 3 * n]`
DeclaredType parse_type(const Snippet& snippet);
/// `name(a, b=1)`, as a function that has no body yet.
Definition parse_signature(const Snippet& snippet);

}  // namespace tjit
