tjit_test(runtime tjit_cpu)

if(TJIT_SANITIZE)
  add_test(NAME overrun_is_stopped COMMAND test_runtime "guard bytes catch*")
  set_tests_properties(overrun_is_stopped PROPERTIES PASS_REGULAR_EXPRESSION "AddressSanitizer: use-after-poison")
endif()
