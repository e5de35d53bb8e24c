tjit_library(runtime tjit_plan)

# Only Open MPI's header is needed: its library is opened when a launcher starts tjit.
option(TJIT_MPI "Run as several ranks under mpirun, if Open MPI is installed" ON)
if(TJIT_MPI)
  find_package(MPI COMPONENTS C QUIET)
endif()
if(TJIT_MPI AND MPI_C_FOUND)
  target_include_directories(tjit_runtime SYSTEM PRIVATE ${MPI_C_INCLUDE_DIRS})
  target_compile_definitions(tjit_runtime PUBLIC TJIT_HAS_MPI)
endif()
