# Only the toolkit's headers are used here: its libraries are opened while running.
find_package(CUDAToolkit 12.0 QUIET)
if(CUDAToolkit_FOUND)
  add_library(tjit_cuda STATIC api.cpp backend.cpp context.cpp device.cpp dialect.cpp matmul.cpp nvrtc.cpp queue.cpp
                               sort.cpp)
  target_include_directories(tjit_cuda SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(tjit_cuda PRIVATE TJIT_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
else()
  message(STATUS "No CUDA toolkit of version 12 or later: building without the cuda backend")
  add_library(tjit_cuda STATIC absent.cpp dialect.cpp sort.cpp)
endif()
target_link_libraries(tjit_cuda PUBLIC tjit_pipeline)
