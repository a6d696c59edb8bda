#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace chunked_std {

/// The indexes [start, stop) along one axis.
struct Range {
  std::uint64_t start = 0, stop = 0;

  std::uint64_t size() const { return stop - start; }
  /// Where its even indexes fall once the odd ones are dropped.
  Range kept() const { return {(start + 1) / 2, (stop + 1) / 2}; }
};

struct Chunk {
  Range rows, columns;
};

struct Moments {
  double count = 0, mean = 0;
  double squares = 0;  ///< The sum of squared distances from the mean.

  /// Chan, Golub and LeVeque's update, which subtracts no two large numbers.
  void merge(const Moments& other) {
    if (other.count == 0) return;
    const double distance = other.mean - mean, share = other.count / (count + other.count);
    mean += distance * share;
    squares += other.squares + distance * distance * count * share;
    count += other.count;
  }
};

/// What one chunk contributes.
struct Part {
  std::string source;  ///< Names the array, so that parts of different arrays are never merged.
  std::string path;    ///< The code that computed it, such as "avx2".
  Chunk chunk;
  double total = 0;              ///< Of every value in the chunk, kept or not.
  std::vector<Moments> columns;  ///< One for each of chunk.columns.kept().
};

/// Parts are plain binary: creating an HDF5 file takes longer than a GPU needs for the chunk.
void write_part(const std::filesystem::path& file, const Part& part);
Part read_part(const std::filesystem::path& file);

}  // namespace chunked_std
