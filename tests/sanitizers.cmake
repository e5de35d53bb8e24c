# TJIT_SANITIZE: AddressSanitizer and UndefinedBehaviorSanitizer in tjit, its tests and its kernels. It takes Clang.

add_compile_definitions(TJIT_SANITIZE)
add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
add_link_options(-fsanitize=address,undefined -fuse-ld=lld)

# The targets PREFIX_NAME share one precompiled header. They must have the same flags.
function(share_headers prefix names)
  list(POP_FRONT names first)
  target_precompile_headers(${prefix}_${first} PRIVATE ${ARGN} <algorithm> <array> <cmath> <deque> <functional> <map>
                            <memory> <optional> <set> <span> <unordered_map> <variant> <vector> <fmt/format.h>)
  foreach(name IN LISTS names)
    target_precompile_headers(${prefix}_${name} REUSE_FROM ${prefix}_${first})
  endforeach()
endfunction()

# CI builds all this without optimisation, and its time is short.
function(hasten_sanitized_build)
  share_headers(tjit "index;library;frontend;onnx;schedule;kernel;plan;runtime;pipeline;app")
  if(TJIT_TESTS)
    share_headers(test "index;app;backends;compiler;frontend;library;onnx;plan;runtime;support;tensor" <tests/catch.hpp>)
  endif()

  # The interpreter runs these for each element.
  target_compile_options(tjit_reference PRIVATE -O1)
  set_source_files_properties(core/tensor/host_tensor.cpp core/tensor/scalar.cpp core/graph/scalar_op.cpp
                              TARGET_DIRECTORY tjit_tensor tjit_graph PROPERTIES COMPILE_OPTIONS -O1)
endfunction()
cmake_language(DEFER CALL hasten_sanitized_build)
