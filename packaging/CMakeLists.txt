# What `cmake --install` and `cpack` deliver.
include(GNUInstallDirs)

install(TARGETS tjit)
install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/graphs TYPE DOC PATTERN models EXCLUDE)

# Installs what tjit prints for the arguments that follow, so that it always describes that very binary.
function(install_printed name destination)
  set(file ${CMAKE_CURRENT_BINARY_DIR}/${name})
  string(JOIN " " arguments ${ARGN})
  # An installation under sudo leaves the file to root.
  install(CODE "file(REMOVE [[${file}]])
                execute_process(COMMAND [[$<TARGET_FILE:tjit>]] ${arguments} OUTPUT_FILE [[${file}]]
                                COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${file} DESTINATION ${destination})
endfunction()

install_printed(tjit.1 ${CMAKE_INSTALL_MANDIR}/man1 help man)
install_printed(tjit ${CMAKE_INSTALL_DATADIR}/bash-completion/completions completion bash)
install_printed(tjit.fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d completion fish)
install_printed(_tjit ${CMAKE_INSTALL_DATADIR}/zsh/site-functions completion zsh)
# Debian's zsh looks there only under /usr/local.
install_printed(_tjit ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions completion zsh)

set(CPACK_GENERATOR TGZ)
find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
if(DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_CONTACT "The tjit maintainers")
set(CPACK_PACKAGE_FILE_NAME tjit-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION "It fuses NumPy expressions or an ONNX model into kernels for a CPU or a GPU, and runs them.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# What tjit starts or opens while it runs, which its binary does not show.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "gcc | clang, libc6-dev, libzip5 | libzip4")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS openmpi-bin)
include(CPack)
