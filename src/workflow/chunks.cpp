#include "chunks.h"

#include <fmt/core.h>

#include <algorithm>

#include "bounds.h"
#include "odometer.h"
#include "packrun/base/error.h"

namespace packrun::inline loader {
namespace {

void append(std::string& list, char separator, std::uint64_t number) {
  if (!list.empty()) list += separator;
  list += std::to_string(number);
}

Extents chunks_along_axes(const Grid& grid) {
  if (grid.size.size() != grid.shape.size()) {
    throw UserError(
        fmt::format("the array has rank {}, but `size` has rank {}", grid.shape.size(), grid.size.size()),
        "give one size for each axis");
  }
  Extents counts;
  for (std::size_t axis = 0; axis < grid.shape.size(); ++axis) {
    counts.push_back(grid.shape[axis] / grid.size[axis] + (grid.shape[axis] % grid.size[axis] != 0 ? 1 : 0));
  }
  if (capped_product(counts, bounds::kItems) > bounds::kItems) {
    throw UserError(fmt::format("the grid has more than the limit of {} chunks", bounds::kItems),
                    "give a larger `size`");
  }
  return counts;
}

}  // namespace

void for_each_chunk(const Grid& grid, const std::function<void(const Chunk&)>& visit) {
  Chunk chunk;
  for_each_position(chunks_along_axes(grid), [&](const Extents& position) {
    for (std::string* list : {&chunk.id, &chunk.start, &chunk.stop, &chunk.shape}) list->clear();
    for (std::size_t axis = 0; axis < position.size(); ++axis) {
      const std::uint64_t start = position[axis] * grid.size[axis];
      const std::uint64_t length = std::min(grid.size[axis], grid.shape[axis] - start);
      append(chunk.id, '_', position[axis]);
      append(chunk.start, ',', start);
      append(chunk.stop, ',', start + length);
      append(chunk.shape, ',', length);
    }
    visit(chunk);
    ++chunk.index;
    return true;
  });
}

}  // namespace packrun::inline loader
