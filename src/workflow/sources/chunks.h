#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace packrun::workflow {

using Extents = std::vector<std::uint64_t>;

/// An array and the size of its chunks, of the same rank.
struct Grid {
  Extents shape;
  Extents size;
};

/// A dataset's shape, and its own chunking, which is empty if it has none. Throws UserError.
Grid read_hdf5_grid(const std::string& file, const std::string& dataset);

/// Extents are comma lists, and `stop` is exclusive.
struct Chunk {
  std::string_view id;  ///< `3_7`
  std::string_view start;
  std::string_view stop;
  std::string_view shape;
  std::uint64_t index = 0;
};

/// Visits the chunks, the last axis varying fastest. Those at the far edges may be smaller. Throws UserError.
void for_each_chunk(const Grid& grid, const std::function<void(const Chunk&)>& visit);

}  // namespace packrun::workflow
