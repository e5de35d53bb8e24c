if(STANDIN_DIR)
  tjit_test(gpu tjit_cuda tjit_frontend)
  use_standin(gpu)
  add_test(NAME gpu_without_early_starts COMMAND ${CMAKE_COMMAND} -E env LD_LIBRARY_PATH=${STANDIN_DIR} TJIT_CUDA_EARLY_START=0
                                        $<TARGET_FILE:test_gpu> [steps])
endif()
