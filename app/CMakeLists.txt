find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main.cpp$")
add_library(tjit_app STATIC ${sources})
target_compile_definitions(tjit_app PRIVATE TJIT_VERSION="${PROJECT_VERSION}")
target_link_libraries(tjit_app PUBLIC tjit_cpu tjit_cuda tjit_onnx tjit_reference PRIVATE CLI11::CLI11)

add_executable(tjit main.cpp)
set_target_properties(tjit PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(tjit PRIVATE tjit_app)
# Loading and relocating the shared C++ library takes longer than a small run does.
target_link_options(tjit PRIVATE -static-libstdc++ -static-libgcc)
