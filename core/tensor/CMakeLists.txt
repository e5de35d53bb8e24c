find_package(nlohmann_json REQUIRED)
find_path(LIBZIP_INCLUDE_DIR zip.h REQUIRED)

tjit_library(tensor tjit_support)
target_link_libraries(tjit_tensor PRIVATE nlohmann_json::nlohmann_json)
# Only libzip's header: the library is opened on first use.
target_include_directories(tjit_tensor SYSTEM PRIVATE ${LIBZIP_INCLUDE_DIR})
