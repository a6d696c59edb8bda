#pragma once

// The CPU paths. Each cpu_*.cpp compiles add_tile for one instruction set, with a `Vectors` type of its
// own that gives Word, Int, Real, multiply and sqrt. Nothing else may be instantiated there: the linker
// could hand its AVX-512 copy of a shared inline function to a machine without AVX-512.

#include <cstddef>
#include <cstdint>

#include "draw.h"

namespace chunked_std {

void add_tile_portable(const Tile& tile, double* sums);
void add_tile_avx2(const Tile& tile, double* sums);
void add_tile_avx512(const Tile& tile, double* sums);

template <typename Vectors>
struct VectorLanes : Vectors {
  using typename Vectors::Int;
  using typename Vectors::Real;
  using typename Vectors::Word;

  static CHUNKED_STD_INLINE Real to_real(Word word) {
    return __builtin_convertvector(reinterpret_cast<Int>(word), Real);
  }

  /// sqrt(-2 ln u). With u = m 2^e and m near 1, ln m = 2 atanh((m - 1) / (m + 1)).
  static CHUNKED_STD_INLINE Real radius(Real uniform) {
    constexpr std::int32_t sqrt_half_bits = 0x3F3504F3;
    const Int above = reinterpret_cast<Int>(uniform) - sqrt_half_bits;
    const Real exponent = __builtin_convertvector(above >> 23, Real);
    const Real mantissa = reinterpret_cast<Real>((above & 0x7FFFFF) + sqrt_half_bits);
    const Real s = (1.0F - mantissa) / (1.0F + mantissa), s2 = s * s;
    const Real series = 4.0F + s2 * (4.0F / 3 + s2 * (4.0F / 5 + s2 * (4.0F / 7 + s2 * (4.0F / 9))));
    return Vectors::sqrt(s * series - exponent * 1.38629436F);
  }

  /// Taylor series within a quarter turn of 0. The other half turn negates the radius instead.
  static CHUNKED_STD_INLINE void turn(Word angle, Real& radius, Real& cosine, Real& sine) {
    const Word far_half = (angle + 0x40000000U) & 0x80000000U;
    radius = reinterpret_cast<Real>(reinterpret_cast<Word>(radius) ^ far_half);
    const Real x = to_real(angle << 1) * (3.14159265F * 0x1p-32F), y = -x * x;
    const Real odd_tail = 1.0F / 5040 + y * (1.0F / 362880 + y * (1.0F / 39916800));
    const Real even_tail = 1.0F / 40320 + y * (1.0F / 3628800 + y * (1.0F / 479001600));
    sine = x * (1.0F + y * (1.0F / 6 + y * (1.0F / 120 + y * odd_tail)));
    cosine = 1.0F + y * (1.0F / 2 + y * (1.0F / 24 + y * (1.0F / 720 + y * even_tail)));
  }
};

template <typename Vectors>
void add_tile(const Tile& tile, double* sums) {
  using Lanes = VectorLanes<Vectors>;
  constexpr std::uint32_t width = sizeof(typename Lanes::Word) / sizeof(std::uint32_t), rows_at_once = 128;

  for (std::uint32_t first = 0; first < tile.quads; first += width) {
    typename Lanes::Word quad{};
    for (std::uint32_t lane = 0; lane < width; ++lane) quad[lane] = tile.first_quad + first + lane;

    for (std::uint32_t row = tile.first_row; row < tile.end_row; row += rows_at_once) {
      const std::uint32_t end = tile.end_row - row < rows_at_once ? tile.end_row : row + rows_at_once;
      typename Lanes::Real run[sum_count] = {};
      add_rows<Lanes>(tile.seed, quad, row, end, run);
      for (std::size_t sum = 0; sum < sum_count; ++sum) {
        for (std::uint32_t lane = 0; lane < width && first + lane < tile.quads; ++lane) {
          sums[sum * tile.quads + first + lane] += run[sum][lane];
        }
      }
    }
  }
}

}  // namespace chunked_std
