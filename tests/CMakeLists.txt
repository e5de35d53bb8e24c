find_package(Catch2 REQUIRED)

add_library(catch_main STATIC catch_main.cpp)
target_include_directories(catch_main PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(catch_main PUBLIC TJIT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
if(Catch2_VERSION VERSION_LESS 3)
  target_link_libraries(catch_main PUBLIC Catch2::Catch2)
else()
  target_link_libraries(catch_main PUBLIC Catch2::Catch2WithMain)
endif()
# The tests spend their time in the code under test, so optimising them only slows the build.
target_compile_options(catch_main PUBLIC -O0)

if(TJIT_SANITIZE)
  set(chosen_tests "~[unsanitized]~[.]")
endif()

# One test program from every source in the calling folder.
function(tjit_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(test_${name} ${sources})
  target_link_libraries(test_${name} PRIVATE catch_main ${ARGN})
  add_test(NAME ${name} COMMAND test_${name} ${chosen_tests})
endfunction()

# With the CUDA toolkit, tests can use the cuda backend on a stand-in for the driver.
find_package(CUDAToolkit 12.0 QUIET)
if(CUDAToolkit_FOUND)
  set(STANDIN_DIR ${PROJECT_BINARY_DIR}/standin)
endif()
function(use_standin name)
  if(STANDIN_DIR)
    add_dependencies(test_${name} standin)
    set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:${STANDIN_DIR})
  endif()
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
