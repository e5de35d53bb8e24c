if(STANDIN_DIR)
  tjit_test(gpu tjit_cuda tjit_frontend)
  use_standin(gpu)
endif()
