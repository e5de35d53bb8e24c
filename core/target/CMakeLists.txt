add_library(tjit_target INTERFACE)
target_include_directories(tjit_target INTERFACE ${PROJECT_SOURCE_DIR})
