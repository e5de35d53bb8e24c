option(TJIT_FUZZERS "Link the parsers' fuzzers, which takes Clang and libFuzzer" OFF)

# Without that option they are still compiled, so that they keep up with the code.
function(tjit_fuzzer parser library)
  if(TJIT_FUZZERS)
    add_executable(fuzz_${parser} ${parser}.cpp)
    target_link_options(fuzz_${parser} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${parser} OBJECT ${parser}.cpp)
  endif()
  target_link_libraries(fuzz_${parser} PRIVATE ${library})
  target_compile_definitions(fuzz_${parser} PRIVATE TJIT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endfunction()

tjit_fuzzer(graph tjit_frontend)
tjit_fuzzer(expression tjit_frontend)
tjit_fuzzer(tensors tjit_tensor)
tjit_fuzzer(model tjit_onnx)
tjit_fuzzer(folder tjit_app)
