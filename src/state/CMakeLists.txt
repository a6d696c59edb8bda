packrun_part(state USES schedule LIBRARIES HDF5::HDF5)
