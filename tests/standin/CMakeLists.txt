if(NOT STANDIN_DIR)
  return()
endif()

add_subdirectory(library)
tjit_test(standin tjit_cuda)
use_standin(standin)
