#include "hdf5_io.h"

#include <hdf5.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <stdexcept>
#include <utility>
#include <vector>

#include "draw.h"

namespace chunked_std {
namespace {

class Handle {
 public:
  Handle(hid_t id, herr_t (*release)(hid_t), const std::string& failure) : id_(id), release_(release) {
    if (id < 0) throw std::runtime_error(failure);
  }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { close(); }

  operator hid_t() const { return id_; }  // NOLINT(google-explicit-constructor): it stands in for the id.
  bool close() { return id_ < 0 || release_(std::exchange(id_, -1)) >= 0; }

 private:
  hid_t id_;
  herr_t (*release_)(hid_t);
};

void start_library() {
  setenv("HDF5_USE_FILE_LOCKING", "FALSE", 0);  // Many cluster file systems have no locks.
  H5dont_atexit();                              // Its exit handler crashes after a failed close.
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

/// Adds some whole rows of the chunk to its part, in two passes: the means, then distances from them.
void add_slab(const std::vector<double>& values, const Range& rows, Part& part) {
  part.total +=
      std::accumulate(values.begin(), values.end(), 0.0) + added * static_cast<double>(values.size());
  const auto count = static_cast<double>(rows.kept().size());
  if (count == 0) return;

  const Range& columns = part.chunk.columns;
  std::vector<Moments> slab(part.columns.size(), Moments{count, 0, 0});
  const auto for_kept = [&](const auto& visit) {
    for (std::size_t row = rows.start % 2; row < rows.size(); row += 2) {
      const double* kept = values.data() + row * columns.size() + columns.start % 2;
      for (std::size_t i = 0; i < slab.size(); ++i) visit(slab[i], kept[2 * i] + added);
    }
  };
  for_kept([](Moments& column, double value) { column.mean += value; });
  for (Moments& column : slab) column.mean /= count;
  for_kept(
      [](Moments& column, double value) { column.squares += (value - column.mean) * (value - column.mean); });
  for (std::size_t i = 0; i < slab.size(); ++i) part.columns[i].merge(slab[i]);
}

class Writer {
 public:
  explicit Writer(const std::filesystem::path& file)
      : failure_("cannot write " + file.string() + "; check that its folder exists and has room"),
        file_(H5Fcreate(file.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT), H5Fclose, failure_) {}

  void dataset(const char* name, const std::vector<double>& values) {
    const hsize_t size = values.size();
    const Handle space(H5Screate_simple(1, &size, nullptr), H5Sclose, failure_);
    Handle data(H5Dcreate2(file_, name, H5T_IEEE_F64LE, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT),
                H5Dclose, failure_);
    require(H5Dwrite(data, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()) >= 0 &&
            data.close());
  }

  void attribute(const char* name, hid_t type, const void* value) {
    const Handle space(H5Screate(H5S_SCALAR), H5Sclose, failure_);
    const Handle held(H5Acreate2(file_, name, type, space, H5P_DEFAULT, H5P_DEFAULT), H5Aclose, failure_);
    require(H5Awrite(held, type, value) >= 0);
  }

  void attribute(const char* name, const std::string& text) {
    const Handle type(H5Tcopy(H5T_C_S1), H5Tclose, failure_);
    require(H5Tset_size(type, H5T_VARIABLE) >= 0 && H5Tset_cset(type, H5T_CSET_UTF8) >= 0);
    const char* characters = text.c_str();
    attribute(name, type, &characters);
  }

  void close() { require(file_.close()); }

 private:
  void require(bool succeeded) const {
    if (!succeeded) throw std::runtime_error(failure_);
  }

  std::string failure_;
  Handle file_;
};

}  // namespace

Part read_dataset_part(const std::string& file, const std::string& dataset, const Chunk& chunk) {
  start_library();
  const std::string source = dataset + " in " + file;
  const Handle opened(H5Fopen(file.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT), H5Fclose,
                      "cannot open " + file + " as an HDF5 file");
  const Handle data(H5Dopen2(opened, dataset.c_str(), H5P_DEFAULT), H5Dclose,
                    "there is no dataset " + source);
  const Handle space(H5Dget_space(data), H5Sclose, "cannot read the shape of " + source);
  if (H5Sget_simple_extent_ndims(space) != 2) throw std::runtime_error(source + " is not two-dimensional");
  std::array<hsize_t, 2> shape{};
  H5Sget_simple_extent_dims(space, shape.data(), nullptr);
  if (chunk.rows.stop > shape[0] || chunk.columns.stop > shape[1]) {
    throw std::runtime_error("the chunk lies outside " + source + ", which is " + std::to_string(shape[0]) +
                             " x " + std::to_string(shape[1]));
  }

  Part part{source, "dataset", chunk, 0, std::vector<Moments>(chunk.columns.kept().size())};
  constexpr std::uint64_t slab_values = 8 << 20;  // 64 MiB, however large the chunk.
  const std::uint64_t slab_rows = std::max<std::uint64_t>(1, slab_values / chunk.columns.size());
  const std::string unreadable = "cannot read " + source + " as numbers";
  std::vector<double> values;
  for (std::uint64_t row = chunk.rows.start; row < chunk.rows.stop; row += slab_rows) {
    const Range rows{row, std::min(row + slab_rows, chunk.rows.stop)};
    const std::array<hsize_t, 2> start{rows.start, chunk.columns.start},
        size{rows.size(), chunk.columns.size()};
    const Handle memory(H5Screate_simple(2, size.data(), nullptr), H5Sclose, unreadable);
    values.resize(size[0] * size[1]);
    if (H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), nullptr, size.data(), nullptr) < 0 ||
        H5Dread(data, H5T_NATIVE_DOUBLE, memory, space, H5P_DEFAULT, values.data()) < 0) {
      throw std::runtime_error(unreadable);
    }
    add_slab(values, rows, part);
  }
  return part;
}

void write_hdf5(const std::filesystem::path& file, const Result& result) {
  start_library();
  Writer writer(file);
  writer.dataset("std", result.deviation);
  writer.dataset("mean", result.mean);
  writer.attribute("source", result.source);
  writer.attribute("paths", result.paths);
  writer.attribute("rows", H5T_NATIVE_UINT64, &result.rows);
  writer.attribute("columns", H5T_NATIVE_UINT64, &result.columns);
  writer.attribute("mean_of_all", H5T_NATIVE_DOUBLE, &result.mean_of_all);
  writer.close();
}

}  // namespace chunked_std
