find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

tjit_library(support Threads::Threads ${CMAKE_DL_LIBS})
# Only fmt's headers: fmt.cpp compiles the library in.
target_include_directories(tjit_support SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>
                           PRIVATE ${XXHASH_INCLUDE_DIR})
