#pragma once

#include <filesystem>
#include <string>

#include "merge.h"
#include "part.h"

namespace chunked_std {

/// Reduces one chunk of a two-dimensional dataset of numbers, on the CPU in double precision.
Part read_dataset_part(const std::string& file, const std::string& dataset, const Chunk& chunk);

void write_hdf5(const std::filesystem::path& file, const Result& result);

}  // namespace chunked_std
