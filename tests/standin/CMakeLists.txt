if(NOT STANDIN_DIR)
  return()
endif()

add_subdirectory(library)
tjit_test(standin tjit_cpu tjit_cuda tjit_frontend)
use_standin(standin)

# A driver that cannot serve is explained, and the default backend is then the CPU's.
function(explains name setting reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E env LD_LIBRARY_PATH=${STANDIN_DIR} ${setting}
                                $<TARGET_FILE:tjit> devices)
  set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "cuda: unavailable: .*${reason}.*omp .default.")
endfunction()
explains(driver_without_gpu TJIT_STANDIN_DEVICES=0 "finds no GPU")
explains(old_driver TJIT_STANDIN_VERSION=11080 "too old: it supports CUDA 11.8")
