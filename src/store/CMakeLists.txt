packrun_part(store USES graph LIBRARIES HDF5::HDF5)
