#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "draw.h"
#include "part.h"

namespace chunked_std {

/// One way to draw and sum a tile. All give the same answer, but for rounding.
struct Path {
  std::string name;
  std::function<void(const Tile&, double* sums)> add_tile;
};

/// This machine or this build lacks the path. Any other error is a fault, and is not hidden by falling back.
struct Unavailable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Fastest first.
std::vector<std::string> path_names();
/// Takes one of path_names(), or "auto" for the first that is available.
Path open_path(const std::string& name);
Path open_cuda();

/// Draws every value of the chunk, and reduces them.
Part draw_part(const Path& path, std::uint64_t seed, const Chunk& chunk);

}  // namespace chunked_std
