# TJIT_SANITIZE: AddressSanitizer and UndefinedBehaviorSanitizer in tjit, its tests and its kernels. It takes Clang.

add_compile_definitions(TJIT_SANITIZE)
add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -gline-tables-only)
add_link_options(-fsanitize=address,undefined)

# Parsing the same headers takes a quarter of a build. The libraries of one call must have the same flags.
function(share_precompiled_headers first)
  target_precompile_headers(${first} PRIVATE <algorithm> <array> <cmath> <deque> <functional> <map> <memory> <numeric>
                            <optional> <set> <span> <string> <unordered_map> <variant> <vector> <fmt/format.h>)
  foreach(library IN LISTS ARGN)
    target_precompile_headers(${library} REUSE_FROM ${first})
  endforeach()
endfunction()

function(tune_sanitized_build)
  # libFuzzer is guided by the branches of these.
  set(parsers tjit_index tjit_library tjit_frontend tjit_onnx tjit_plan tjit_app)
  foreach(library tjit_support tjit_tensor tjit_graph ${parsers})
    target_compile_options(${library} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
  share_precompiled_headers(${parsers})
  share_precompiled_headers(tjit_schedule tjit_kernel tjit_runtime tjit_pipeline)

  # The interpreter runs these for each element, and would be most of the tests' time.
  set_source_files_properties(
    core/tensor/host_tensor.cpp core/tensor/scalar.cpp core/graph/scalar_op.cpp
    TARGET_DIRECTORY tjit_tensor tjit_graph PROPERTIES COMPILE_OPTIONS "-O1;-fno-sanitize=fuzzer-no-link")
  target_compile_options(tjit_reference PRIVATE -O1)
endfunction()
cmake_language(DEFER CALL tune_sanitized_build)
