# Rewrites the three things in CUDA C++ that host_prelude.hpp cannot define away. Every line keeps its number.

# A kernel, whose signature must be on one line and have launch bounds, becomes a function and an exported Entry.
s/^extern "C" __global__ void __launch_bounds__\(([0-9]+)\) (\w+)(\(.*\)) \{/STANDIN_KERNEL(\1, \2, \3) {/

# Dynamic shared memory.
s/extern __shared__ __align__\([0-9]+\) ([a-z ]+) (\w+)\[\];/\1* const \2 = reinterpret_cast<\1*>(gpu->shared);/

# One instruction of inline PTX becomes a call of its twin: cvt.f32.f16 is ptx_cvt_f32_f16(result, operand).
/^ *asm/ {
  s/ *:+ "memory"//
  s/\.m64n[0-9]+k16//
  s/"[=+]?\w"\(/(/g
  s/asm( volatile)?\("([A-Za-z0-9._]+)[^"]*"[ :]*/ptx_\2(/
  s/ :/,/g
  :dots
  s/(ptx_\w+)\./\1_/
  t dots
}
