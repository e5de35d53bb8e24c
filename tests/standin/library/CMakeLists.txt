# One library that answers to the names of NVIDIA's three.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(standin MODULE ${sources} ${PROJECT_SOURCE_DIR}/core/tensor/scalar.cpp)
target_include_directories(standin PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(standin SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(standin PRIVATE fmt::fmt ${CMAKE_DL_LIBS})
target_link_options(standin PRIVATE LINKER:-Bsymbolic LINKER:--no-undefined)
# A fortified longjmp refuses to change stacks.
target_compile_options(standin PRIVATE -O1 -U_FORTIFY_SOURCE)
target_compile_definitions(standin PRIVATE
  STANDIN_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}" STANDIN_COMPILER="${CMAKE_C_COMPILER}"
  STANDIN_REAL_NVRTC="${CUDA_nvrtc_LIBRARY}")
set_target_properties(standin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${STANDIN_DIR})

foreach(name libcuda.so.1 libcublasLt.so.${CUDAToolkit_VERSION_MAJOR} libnvrtc.so.${CUDAToolkit_VERSION_MAJOR})
  add_custom_command(TARGET standin POST_BUILD
                     COMMAND ${CMAKE_COMMAND} -E create_symlink libstandin.so ${STANDIN_DIR}/${name})
endforeach()
