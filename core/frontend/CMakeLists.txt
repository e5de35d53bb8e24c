find_package(tomlplusplus REQUIRED)

tjit_library(frontend tjit_library tjit_reference)
# Only toml++'s headers: toml_reader.cpp compiles the library in.
target_include_directories(tjit_frontend SYSTEM
                           PRIVATE $<TARGET_PROPERTY:tomlplusplus::tomlplusplus,INTERFACE_INCLUDE_DIRECTORIES>)
