#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace packrun::workflow {

/// The product of `sizes`, or `cap + 1` if it is more than `cap`, which must be below 2^31.
inline std::uint64_t capped_product(const std::vector<std::uint64_t>& sizes, std::uint64_t cap) {
  std::uint64_t product = 1;
  for (const std::uint64_t size : sizes) product = std::min(product * std::min(size, cap + 1), cap + 1);
  return product;
}

/// Visits each position of a product, the last varying fastest, for as long as `visit` returns true.
template <class Visit>
void for_each_position(const std::vector<std::uint64_t>& sizes, Visit visit) {
  if (capped_product(sizes, 1) == 0) return;
  std::vector<std::uint64_t> position(sizes.size());
  while (visit(position)) {
    std::size_t axis = sizes.size();
    for (; axis > 0 && ++position[axis - 1] == sizes[axis - 1]; --axis) position[axis - 1] = 0;
    if (axis == 0) return;
  }
}

}  // namespace packrun::workflow
