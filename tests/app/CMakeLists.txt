tjit_test(app tjit_cpu tjit_onnx)
target_sources(test_app PRIVATE ../onnx/models.cpp)
add_dependencies(test_app tjit)
target_compile_definitions(test_app PRIVATE TJIT_BINARY="$<TARGET_FILE:tjit>" TJIT_CMAKE="${CMAKE_COMMAND}"
                                            $<$<BOOL:${STANDIN_DIR}>:TJIT_HAS_STANDIN>)
use_standin(app)
