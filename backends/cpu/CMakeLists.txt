find_package(OpenMP REQUIRED COMPONENTS CXX)

tjit_library(cpu tjit_pipeline)
target_compile_options(tjit_cpu PRIVATE ${OpenMP_CXX_FLAGS})

# Each shared library adds to every start, so take GCC's OpenMP runtime as an archive where there is one.
find_library(TJIT_STATIC_OPENMP libgomp.a HINTS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES} NO_DEFAULT_PATH)
if(TJIT_STATIC_OPENMP AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_link_libraries(tjit_cpu PRIVATE ${TJIT_STATIC_OPENMP})
else()
  target_link_libraries(tjit_cpu PRIVATE OpenMP::OpenMP_CXX)
endif()
