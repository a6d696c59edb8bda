#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace chunked_std {

struct Result {
  std::string source;
  std::string paths;  ///< Which code computed how many chunks: "990 on avx512, 10 on avx2".
  std::uint64_t rows = 0, columns = 0;
  double mean_of_all = 0;               ///< Of every value, kept or not.
  std::vector<double> mean, deviation;  ///< Down each kept column.
};

/// Throws unless the parts are of one array and cover it.
Result merge_parts(const std::vector<std::filesystem::path>& files);

void write_csv(const std::filesystem::path& file, const Result& result);

}  // namespace chunked_std
