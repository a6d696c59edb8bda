#include "workflow/sources/chunks.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "packrun/base/error.h"
#include "packrun/workflow/bounds.h"
#include "workflow/cartesian_product.h"

namespace packrun::workflow {
namespace {

/// Numbers joined by a separator, of which the last ones can be replaced.
class NumberList {
 public:
  NumberList(char separator, std::size_t rank)
      : separator_(separator), ends_(rank), text_(rank * kMaxDigits) {}

  /// Replaces one axis's number, and drops those of later axes.
  void set(std::size_t axis, std::uint64_t number) {
    char* at = text_.data() + (axis == 0 ? 0 : ends_[axis - 1]);
    if (axis > 0) *at++ = separator_;
    ends_[axis] = static_cast<std::size_t>(std::to_chars(at, at + kMaxDigits - 1, number).ptr - text_.data());
  }
  std::string_view text() const { return {text_.data(), ends_.back()}; }

 private:
  static constexpr std::size_t kMaxDigits = 21;
  char separator_;
  std::vector<std::size_t> ends_;
  std::vector<char> text_;
};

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
  const Extents counts = chunks_along_axes(grid);
  NumberList id('_', counts.size());
  NumberList starts(',', counts.size());
  NumberList stops = starts;
  NumberList shape = starts;
  std::uint64_t index = 0;
  for_each_position(counts, [&](const Extents& position) {
    std::size_t axis = position.size() - 1;  // Becomes the first axis that differs from the chunk before.
    while (axis > 0 && position[axis] == 0) --axis;
    for (; axis < position.size(); ++axis) {
      const std::uint64_t start = position[axis] * grid.size[axis];
      const std::uint64_t length = std::min(grid.size[axis], grid.shape[axis] - start);
      id.set(axis, position[axis]);
      starts.set(axis, start);
      stops.set(axis, start + length);
      shape.set(axis, length);
    }
    visit({id.text(), starts.text(), stops.text(), shape.text(), index++});
    return true;
  });
}

}  // namespace packrun::workflow
