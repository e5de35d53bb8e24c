#pragma once

#include <string_view>

#include "core/tensor/host_tensor.hpp"

namespace tjit {

/// Whether a file of one dtype may supply another: anything for a float, and an integer or bool for an integer.
constexpr bool is_convertible(DType from, DType to) {
  return from == to || is_float(to) || (is_integer(to) && !is_float(from));
}

/// Converts between such dtypes, rounding once. An integer that does not fit is an error that names `place`.
HostTensor convert(const HostTensor& tensor, DType to, std::string_view place);

}  // namespace tjit
