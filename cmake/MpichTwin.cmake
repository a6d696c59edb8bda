# Where Debian has MPICH beside Open MPI, the tests also run mpich/packrun. All use of MPI is in one
# source file, so only that is compiled again, and the linker then has no use for the other's.
find_program(PACKRUN_MPICH_MPIEXEC mpiexec.mpich)
find_package(PkgConfig QUIET)
if(PACKRUN_MPICH_MPIEXEC AND PKG_CONFIG_FOUND AND packrun_mpi MATCHES "^Open MPI")
  pkg_check_modules(mpich QUIET IMPORTED_TARGET mpich)
endif()
if(NOT TARGET PkgConfig::mpich)
  return()
endif()

add_executable(packrun_mpich src/cli/main.cpp src/runtime/mpi/mpi_transport.cpp)
target_include_directories(packrun_mpich PRIVATE src)
target_compile_definitions(packrun_mpich PRIVATE PACKRUN_MPIEXEC="${PACKRUN_MPICH_MPIEXEC}")
target_link_libraries(packrun_mpich PRIVATE
  -Wl,--as-needed PkgConfig::mpich -Wl,--whole-archive packrun_cli -Wl,--no-whole-archive)
set_target_properties(packrun_mpich PROPERTIES OUTPUT_NAME packrun RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mpich)
