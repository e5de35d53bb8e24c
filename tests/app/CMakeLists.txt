tjit_test(app tjit_cpu tjit_onnx)
target_sources(test_app PRIVATE ../onnx/models.cpp)
use_standin(app)

add_library(mishaps MODULE preloaded/mishaps.cpp)
target_link_libraries(mishaps PRIVATE ${CMAKE_DL_LIBS})
# It is loaded ahead of a sanitizer's runtime, and it defines functions that fortified headers would define too.
target_compile_options(mishaps PRIVATE -fno-sanitize=all -U_FORTIFY_SOURCE)
target_link_options(mishaps PRIVATE -fno-sanitize=all)

add_dependencies(test_app tjit mishaps)
target_compile_definitions(test_app PRIVATE TJIT_BINARY="$<TARGET_FILE:tjit>" TJIT_MISHAPS="$<TARGET_FILE:mishaps>"
                                            TJIT_CMAKE="${CMAKE_COMMAND}" $<$<BOOL:${STANDIN_DIR}>:TJIT_HAS_STANDIN>)
