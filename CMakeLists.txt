cmake_minimum_required(VERSION 3.22)
project(tjit VERSION 0.1.0 DESCRIPTION "A command-line compiler for tensor graphs" LANGUAGES C CXX)

option(TJIT_WERROR "Treat compiler warnings as errors" OFF)
option(TJIT_TESTS "Build the tests" OFF)
option(TJIT_SANITIZE "Build tjit and its kernels with sanitizers" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

# The constant folder and the interpreter must round as the kernels do, so nothing may fuse.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off
                    $<$<BOOL:${TJIT_WERROR}>:-Werror>)
if(TJIT_SANITIZE)
  include(tests/sanitizers.cmake)
endif()

# One library from every source under the calling folder.
function(tjit_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(tjit_${name} STATIC ${sources})
  target_include_directories(tjit_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(tjit_${name} PUBLIC ${ARGN})
endfunction()

# In dependency order: a folder includes only those before it.
set(TJIT_FOLDERS
    core/support core/tensor core/index core/target core/graph core/reference core/library core/frontend
    core/onnx core/schedule core/kernel core/plan core/runtime core/pipeline backends/cpu backends/cuda app)
foreach(folder IN LISTS TJIT_FOLDERS)
  add_subdirectory(${folder})
endforeach()
add_subdirectory(packaging)

if(TJIT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
