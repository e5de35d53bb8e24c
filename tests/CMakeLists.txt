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

# One test program from every source in the calling folder.
function(tjit_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(test_${name} ${sources})
  target_link_libraries(test_${name} PRIVATE catch_main ${ARGN})
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
