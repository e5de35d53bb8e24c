option(TJIT_FUZZERS "Link the parsers' fuzzers, which takes Clang and libFuzzer" OFF)

# Without that option they are still compiled, so that they keep up with the code.
foreach(parser graph model tensors)
  if(TJIT_FUZZERS)
    add_executable(fuzz_${parser} ${parser}.cpp)
    target_link_options(fuzz_${parser} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${parser} OBJECT ${parser}.cpp)
  endif()
  target_link_libraries(fuzz_${parser} PRIVATE tjit_onnx)
endforeach()
