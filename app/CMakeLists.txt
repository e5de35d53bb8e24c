find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tjit ${sources})
set_target_properties(tjit PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_definitions(tjit PRIVATE TJIT_VERSION="${PROJECT_VERSION}")
target_link_libraries(tjit PRIVATE tjit_cpu tjit_cuda tjit_onnx tjit_reference CLI11::CLI11)
# Loading and relocating the shared C++ library takes longer than a small run does.
target_link_options(tjit PRIVATE -static-libstdc++ -static-libgcc)
