#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "packrun/base/error.h"
#include "packrun/base/hdf5.h"
#include "packrun/base/reporter.h"
#include "workflow/sources/chunks.h"

namespace packrun::workflow {
namespace {

std::vector<std::string> datasets_in(hid_t file) {
  constexpr std::size_t kMostSought = 1000;
  std::vector<std::string> names;
  const auto note = [](hid_t group, const char* name, const H5L_info_t*, void* list) -> herr_t {
    auto& found = *static_cast<std::vector<std::string>*>(list);
    if (hdf5::Dataset(H5Dopen2(group, name, H5P_DEFAULT))) found.push_back(std::string("/") + name);
    return found.size() < kMostSought ? 0 : 1;
  };
  H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, note, &names);
  return names;
}

}  // namespace

Grid read_hdf5_grid(const std::string& file, const std::string& dataset) {
  if (access(file.c_str(), R_OK) != 0) {
    const int error = errno;
    throw UserError(fmt::format("cannot read {}: {}", excerpt(file), describe_errno(error)),
                    "check the path; if a step writes the file, name that step in `after`");
  }
  const hdf5::Lock lock;
  const hdf5::File opened(H5Fopen(file.c_str(), H5F_ACC_RDONLY, hdf5::access_without_locks().get()));
  if (!opened) {
    throw UserError(fmt::format("cannot open {} as HDF5", excerpt(file)),
                    "check that it is a whole HDF5 file and that nothing is writing it");
  }
  const hdf5::Dataset data(H5Dopen2(opened.get(), dataset.c_str(), H5P_DEFAULT));
  if (!data) {
    throw UserError(fmt::format("{} has no dataset {}", excerpt(file), excerpt(dataset)),
                    suggest(dataset, datasets_in(opened.get()), "datasets"));
  }
  std::array<hsize_t, H5S_MAX_RANK> extents{};
  const hdf5::Space space(H5Dget_space(data.get()));
  const int rank = H5Sget_simple_extent_dims(space.get(), extents.data(), nullptr);
  if (rank <= 0) {
    throw UserError(fmt::format("the dataset {} is not an array", excerpt(dataset)),
                    "name one with at least one axis");
  }
  Grid grid{.shape = {extents.begin(), extents.begin() + rank}};
  const hdf5::Properties creation(H5Dget_create_plist(data.get()));
  if (H5Pget_layout(creation.get()) == H5D_CHUNKED &&
      H5Pget_chunk(creation.get(), rank, extents.data()) == rank) {
    grid.size.assign(extents.begin(), extents.begin() + rank);
  }
  return grid;
}

}  // namespace packrun::workflow
