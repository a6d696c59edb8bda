packrun_part(runtime USES controller node submit LIBRARIES MPI::MPI_C ${CMAKE_DL_LIBS})
set_source_files_properties(mpi/mpi_transport.cpp PROPERTIES
  COMPILE_DEFINITIONS PACKRUN_MPIEXEC="${MPIEXEC_EXECUTABLE}")
