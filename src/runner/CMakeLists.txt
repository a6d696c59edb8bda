packrun_part(runner USES state node batch jobs view LIBRARIES MPI::MPI_C)
set_source_files_properties(mpi_transport.cpp PROPERTIES
  COMPILE_DEFINITIONS PACKRUN_MPIEXEC="${MPIEXEC_EXECUTABLE}")
