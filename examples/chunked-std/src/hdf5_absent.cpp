// Stands where hdf5_io.cpp would, so that a GPU can be tested on a machine without HDF5's headers.

#include <stdexcept>

#include "hdf5_io.h"

namespace chunked_std {

Part read_dataset_part(const std::string& file, const std::string& /*dataset*/, const Chunk& /*chunk*/) {
  throw std::runtime_error("cannot read " + file + ": this program was built without HDF5");
}

void write_hdf5(const std::filesystem::path& file, const Result& /*result*/) {
  throw std::runtime_error("cannot write " + file.string() +
                           ": this program was built without HDF5; name a .csv file instead");
}

}  // namespace chunked_std
