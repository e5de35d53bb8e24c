tjit_test(backends tjit_cpu tjit_cuda tjit_frontend tjit_reference)
use_standin(backends)
if(STANDIN_DIR)
  target_compile_definitions(test_backends PRIVATE TJIT_HAS_CUDA)
endif()
# The fuzzer is hidden from a plain run, so that it can run beside the cases.
add_test(NAME fuzz COMMAND test_backends [fuzz])
get_test_property(backends ENVIRONMENT_MODIFICATION environment)
if(environment)
  set_tests_properties(fuzz PROPERTIES ENVIRONMENT_MODIFICATION ${environment})
endif()

# Sanitized kernels are slow to compile. The cases take the variant that has no assembly, which hides accesses.
if(TJIT_SANITIZE)
  set_tests_properties(backends PROPERTIES ENVIRONMENT TJIT_VARIANT=sse2)
  set_tests_properties(fuzz PROPERTIES ENVIRONMENT TJIT_FUZZ_COUNT=8)
endif()
