#pragma once

namespace tjit {

struct Dialect;

/// CUDA C++ that needs no header, so that NVRTC compiles it with nothing of the toolkit but itself.
const Dialect& cuda_dialect();

}  // namespace tjit
