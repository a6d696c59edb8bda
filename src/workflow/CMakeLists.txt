packrun_part(workflow USES base LIBRARIES tomlplusplus::tomlplusplus HDF5::HDF5)
