add_test(NAME layout COMMAND ${CMAKE_COMMAND} "-DFOLDERS=${TJIT_FOLDERS}" -DROOT=${PROJECT_SOURCE_DIR}
                             -P ${CMAKE_CURRENT_SOURCE_DIR}/check_includes.cmake)
