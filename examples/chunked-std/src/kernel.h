#pragma once

// One thread of the CUDA kernel, and the grid it runs in. It also compiles as host code, which is how
// machines without a GPU test it.

#include <cmath>
#include <cstdint>

#include "draw.h"

namespace chunked_std {

/// A block is one warp of quads wide and `bands_per_block` bands tall.
constexpr std::uint32_t quads_per_block = 32, bands_per_block = 4, rows_per_band = 32;

struct ThreadLanes {
  using Word = std::uint32_t;
  using Real = float;

  static CHUNKED_STD_INLINE void multiply(Word word, std::uint32_t by, Word& high, Word& low) {
#ifdef __CUDA_ARCH__
    high = __umulhi(word, by);  // With a 64-bit product the kernel takes a fifth longer on an H100.
#else
    high = static_cast<Word>(std::uint64_t{word} * by >> 32);
#endif
    low = word * by;
  }

  static CHUNKED_STD_INLINE Real to_real(Word word) {
    return static_cast<Real>(static_cast<std::int32_t>(word));
  }

  static CHUNKED_STD_INLINE Real radius(Real uniform) {
    constexpr float two_ln2 = 1.38629436F;
#ifdef __CUDA_ARCH__
    // The special-function unit, without the library's care for denormals, which cannot occur.
    float logarithm, root;
    asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(logarithm) : "f"(uniform));
    asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(fabsf(logarithm) * two_ln2));
    return root;
#else
    return std::sqrt(std::fabs(std::log2(uniform)) * two_ln2);
#endif
  }

  static CHUNKED_STD_INLINE void turn(Word angle, Real& /*radius*/, Real& cosine, Real& sine) {
    const Real radians = to_real(angle) * (3.14159265F * 0x1p-31F);
#ifdef __CUDA_ARCH__
    __sincosf(radians, &sine, &cosine);
#else
    cosine = std::cos(radians);
    sine = std::sin(radians);
#endif
  }
};

CHUNKED_STD_INLINE std::uint32_t band_count(const Tile& tile) {
  return (tile.end_row - tile.first_row + rows_per_band - 1) / rows_per_band;
}

CHUNKED_STD_INLINE void add_row(std::uint64_t seed, std::uint32_t quad, std::uint32_t row, bool kept,
                                float (&sums)[sum_count]) {
  std::uint32_t words[4];
  philox<ThreadLanes, 1>(seed, quad, row, &words);
  add_pair<ThreadLanes>(0, kept, draw_radius<ThreadLanes>(words[0]), words[1], sums);
  add_pair<ThreadLanes>(1, kept, draw_radius<ThreadLanes>(words[2]), words[3], sums);
}

/// Adds one band of the tile's quad number `quad`. A thread outside the tile adds nothing.
CHUNKED_STD_INLINE void run_thread(const Tile& tile, std::uint32_t quad, std::uint32_t band,
                                   float (&sums)[sum_count]) {
  if (quad >= tile.quads || band >= band_count(tile)) return;
  std::uint32_t row = tile.first_row + band * rows_per_band;
  const std::uint32_t end = tile.end_row - row < rows_per_band ? tile.end_row : row + rows_per_band;
  quad += tile.first_quad;
  if (row % 2 == 1) add_row(tile.seed, quad, row++, false, sums);
  for (; row + 1 < end; row += 2) {
    add_row(tile.seed, quad, row, true, sums);
    add_row(tile.seed, quad, row + 1, false, sums);
  }
  if (row < end) add_row(tile.seed, quad, row, true, sums);
}

}  // namespace chunked_std
