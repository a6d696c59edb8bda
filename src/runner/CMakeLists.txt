packrun_part(runner USES state node batch jobs view LIBRARIES MPI::MPI_C cereal::cereal)
