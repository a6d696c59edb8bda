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
    const Real series = 4.00000048F + s2 * (1.33304379F + s2 * 0.825951248F);  // Minimax, within 2e-7.
    return Vectors::sqrt(s * series - exponent * 1.38629436F);
  }

  /// Minimax polynomials, within 6e-7, up to a quarter turn from 0. The other half turn negates the radius
  /// instead.
  static CHUNKED_STD_INLINE void turn(Word angle, Real& radius, Real& cosine, Real& sine) {
    const Word far_half = (angle + 0x40000000U) & 0x80000000U;
    radius = reinterpret_cast<Real>(reinterpret_cast<Word>(radius) ^ far_half);
    const Real x = to_real(angle << 1) * (3.14159265F * 0x1p-32F), y = x * x;
    sine = x * (0.999996615F + y * (-0.166648282F + y * (8.30632317e-3F + y * -1.83635979e-4F)));
    cosine = 0.999999953F +
             y * (-0.499999053F + y * (4.16635844e-2F + y * (-1.38537022e-3F + y * 2.31538821e-5F)));
  }
};

constexpr std::uint32_t rows_at_once = 96;

/// In three short loops: as one, a row is a chain of steps too long for the processor to overlap with the
/// next.
template <typename Lanes>
CHUNKED_STD_INLINE void add_rows(std::uint64_t seed, typename Lanes::Word quad, std::uint32_t first_row,
                                 std::uint32_t rows, typename Lanes::Real (&sums)[sum_count]) {
  constexpr int in_step = 3;
  static_assert(rows_at_once % in_step == 0);
  typename Lanes::Word words[rows_at_once][4];
  for (std::uint32_t i = 0; i < rows; i += in_step)
    philox<Lanes, in_step>(seed, quad, first_row + i, &words[i]);

  typename Lanes::Real radii[rows_at_once][2];
  for (std::uint32_t i = 0; i < rows; ++i) {
    radii[i][0] = draw_radius<Lanes>(words[i][0]);
    radii[i][1] = draw_radius<Lanes>(words[i][2]);
  }

  for (std::uint32_t i = 0; i < rows; ++i) {
    const bool kept = (first_row + i) % 2 == 0;
    add_pair<Lanes>(0, kept, radii[i][0], words[i][1], sums);
    add_pair<Lanes>(1, kept, radii[i][1], words[i][3], sums);
  }
}

template <typename Vectors>
void add_tile(const Tile& tile, double* sums) {
  using Lanes = VectorLanes<Vectors>;
  constexpr std::uint32_t width = sizeof(typename Lanes::Word) / sizeof(std::uint32_t);

  for (std::uint32_t first = 0; first < tile.quads; first += width) {
    typename Lanes::Word quad{};
    for (std::uint32_t lane = 0; lane < width; ++lane) quad[lane] = tile.first_quad + first + lane;

    for (std::uint32_t row = tile.first_row; row < tile.end_row; row += rows_at_once) {
      const std::uint32_t rows = tile.end_row - row < rows_at_once ? tile.end_row - row : rows_at_once;
      typename Lanes::Real run[sum_count] = {};
      add_rows<Lanes>(tile.seed, quad, row, rows, run);
      for (std::size_t sum = 0; sum < sum_count; ++sum) {
        for (std::uint32_t lane = 0; lane < width && first + lane < tile.quads; ++lane) {
          sums[sum * tile.quads + first + lane] += run[sum][lane];
        }
      }
    }
  }
}

}  // namespace chunked_std
