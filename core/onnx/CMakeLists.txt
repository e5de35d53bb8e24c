find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

tjit_library(onnx tjit_frontend)
# conda-forge lacks protozero, and its compilers must not see the rest of /usr/include, so a link shows them only that.
file(CREATE_LINK ${PROTOZERO_INCLUDE_DIR}/protozero ${CMAKE_CURRENT_BINARY_DIR}/protozero SYMBOLIC)
target_include_directories(tjit_onnx SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})

# The helpers are written in the graph language, and the binary carries their text.
file(GLOB helper_files CONFIGURE_DEPENDS helpers/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${helper_files})
foreach(path IN LISTS helper_files)
  file(READ ${path} text)
  string(APPEND helpers "${text}\n")
endforeach()
file(CONFIGURE OUTPUT helper_text.cpp @ONLY CONTENT [[
#include "core/onnx/script.hpp"

std::string_view tjit::onnx::helper_text() { return R"toml(@helpers@)toml"; }
]])
target_sources(tjit_onnx PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/helper_text.cpp)
