if(STANDIN_DIR)
  tjit_test(gpu tjit_cuda tjit_frontend)
  use_standin(gpu)
  add_test(NAME gpu_early_start COMMAND ${CMAKE_COMMAND} -E env LD_LIBRARY_PATH=${STANDIN_DIR} TJIT_CUDA_EARLY_START=1
                                        $<TARGET_FILE:test_gpu> [steps])
endif()
