tjit_test(app tjit_cpu)
add_dependencies(test_app tjit)
target_compile_definitions(test_app PRIVATE TJIT_BINARY="$<TARGET_FILE:tjit>" $<$<BOOL:${STANDIN_DIR}>:TJIT_HAS_STANDIN>)
use_standin(app)
