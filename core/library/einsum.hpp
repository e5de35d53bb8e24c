#pragma once

#include <string_view>
#include <vector>

#include "core/graph/formula.hpp"

namespace tjit::library {

/// NumPy's einsum of operands that have one dtype, as contractions of pairs in the cheapest order that it can find.
Tensor einsum(std::string_view subscripts, const std::vector<Tensor>& operands);

}  // namespace tjit::library
