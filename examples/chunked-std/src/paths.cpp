#include "paths.h"

#include <algorithm>
#include <cstddef>
#include <iostream>

#include "cpu.h"
#include "kernel.h"

namespace chunked_std {
namespace {

void add_tile_as_threads(const Tile& tile, double* totals) {
  // One band and one quad beyond the tile, as at the edge of a real grid.
  for (std::uint32_t band = 0; band <= band_count(tile); ++band) {
    for (std::uint32_t quad = 0; quad <= tile.quads; ++quad) {
      float sums[sum_count] = {};
      run_thread(tile, quad, band, sums);
      for (std::size_t sum = 0; sum < sum_count; ++sum) {
        totals[sum * tile.quads + std::min(quad, tile.quads - 1)] += sums[sum];
      }
    }
  }
}

Path open_fastest() {
  for (const std::string& name : path_names()) {
    try {
      return open_path(name);
    } catch (const Unavailable& why) {
      if (name == "cuda") std::cout << "no GPU: " << why.what() << '\n';
    }
  }
  throw std::logic_error("the portable path is always available");
}

}  // namespace

#ifndef CHUNKED_STD_CUDA
Path open_cuda() { throw Unavailable("this program was built without nvcc"); }
#endif

std::vector<std::string> path_names() { return {"cuda", "avx512", "avx2", "portable", "kernel-on-host"}; }

Path open_path(const std::string& name) {
  if (name == "auto") return open_fastest();
  if (name == "cuda") return open_cuda();
  if (name == "portable") return {name, add_tile_portable};
  if (name == "kernel-on-host") return {name, add_tile_as_threads};
#ifdef __x86_64__
  if (name == "avx512" && __builtin_cpu_supports("avx512f")) return {name, add_tile_avx512};
  if (name == "avx2" && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return {name, add_tile_avx2};
  }
#endif
  if (name == "avx512" || name == "avx2") throw Unavailable("this processor has no " + name);
  throw std::invalid_argument("unknown path '" + name + "'; `chunked-std paths` lists them");
}

Part draw_part(const Path& path, std::uint64_t seed, const Chunk& chunk) {
  if (std::max(chunk.rows.stop, chunk.columns.stop) > INT32_MAX) {
    throw std::invalid_argument("the generator's array has at most 2147483647 rows and columns");
  }
  const auto narrow = [](std::uint64_t index) { return static_cast<std::uint32_t>(index); };
  const std::uint64_t first_quad = chunk.columns.start / 4, quads = (chunk.columns.stop + 3) / 4 - first_quad;
  std::vector<double> sums(sum_count * quads);
  path.add_tile({seed, narrow(chunk.rows.start), narrow(chunk.rows.stop), narrow(first_quad), narrow(quads)},
                sums.data());

  Part part{"normal(10, 1) with seed " + std::to_string(seed), path.name, chunk, 0, {}};
  part.columns.reserve(chunk.columns.kept().size());
  const auto rows = static_cast<double>(chunk.rows.size()),
             count = static_cast<double>(chunk.rows.kept().size());
  for (std::uint64_t column = chunk.columns.start; column < chunk.columns.stop; ++column) {
    const auto sum = [&](std::uint64_t which) { return sums[which * quads + column / 4 - first_quad]; };
    part.total += sum(all_values + column % 4) + rows * centre;
    if (column % 2 == 1) continue;
    const double values = sum(kept_values + column % 4 / 2), squares = sum(kept_squares + column % 4 / 2);
    const double offset = count > 0 ? values / count : 0;
    // One value has no spread; the subtraction would leave the rounding of its square.
    part.columns.push_back(
        {count, centre + offset, count > 1 ? std::max(0.0, squares - values * offset) : 0});
  }
  return part;
}

}  // namespace chunked_std
