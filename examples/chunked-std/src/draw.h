#pragma once

// The arithmetic that every path shares, written once over a `Lanes` type: one GPU thread, or one
// vector register. Lanes gives the types Word and Real, and multiply, to_real, radius and turn.
//
// The four values in columns 4q to 4q+3 of a row (a quad) come from Philox4x32-10 of the counter
// (q, row, 0, 0), keyed by the seed, through the Box-Muller transform.

#include <cstdint>

#ifdef __CUDACC__
#define CHUNKED_STD_INLINE __host__ __device__ __forceinline__
#else
#define CHUNKED_STD_INLINE __attribute__((always_inline)) inline
#endif

namespace chunked_std {

constexpr float draw_mean = 10, draw_deviation = 1, added = 1;
/// Sums are taken around the true mean, so that squaring cancels no digits.
constexpr float centre = draw_mean + added;

/// Whole quads in the rows [first_row, end_row).
struct Tile {
  std::uint64_t seed;
  std::uint32_t first_row, end_row;
  std::uint32_t first_quad, quads;
};

/// What is summed down each quad, all as distances from `centre`. A path adds sum `s` of the tile's
/// quad `q` to sums[s * quads + q].
enum Sum : std::uint8_t {
  all_values = 0,    ///< Four: every row of each column. It makes every draw count, kept or not.
  kept_values = 4,   ///< Two: the even rows of columns 4q and 4q+2.
  kept_squares = 6,  ///< Two: likewise.
  sum_count = 8,
};

/// Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
template <typename Lanes>
CHUNKED_STD_INLINE void philox(typename Lanes::Word (&words)[4], std::uint64_t seed) {
  auto key0 = static_cast<std::uint32_t>(seed);
  auto key1 = static_cast<std::uint32_t>(seed >> 32);
#ifdef __CUDA_ARCH__
#pragma unroll
#elif !defined(__CUDACC__)
#pragma GCC unroll 10
#endif
  for (int round = 0; round < 10; ++round) {
    typename Lanes::Word high0, low0, high1, low1;
    Lanes::multiply(words[0], 0xD2511F53U, high0, low0);
    Lanes::multiply(words[2], 0xCD9E8D57U, high1, low1);
    words[0] = high1 ^ words[1] ^ key0;
    words[1] = low1;
    words[2] = high0 ^ words[3] ^ key1;
    words[3] = low0;
    key0 += 0x9E3779B9U;
    key1 += 0xBB67AE85U;
  }
}

/// Draws the two values of one Box-Muller pair (`pair` is 0 or 1) and adds them to the sums.
template <typename Lanes, bool kept_row, int pair>
CHUNKED_STD_INLINE void add_pair(typename Lanes::Word length, typename Lanes::Word angle,
                                 typename Lanes::Real (&sums)[sum_count]) {
  // In (0, 1], with 31 bits near 0, so the tails reach 6.66 standard deviations.
  const auto uniform = Lanes::to_real(length >> 1) * 0x1p-31F + 0x1p-32F;
  auto radius = Lanes::radius(uniform) * draw_deviation;
  typename Lanes::Real cosine, sine;
  Lanes::turn(angle, radius, cosine, sine);
  const auto even = ((radius * cosine + draw_mean) + added) - centre;
  const auto odd = ((radius * sine + draw_mean) + added) - centre;
  sums[all_values + 2 * pair] += even;
  sums[all_values + 2 * pair + 1] += odd;
  if constexpr (kept_row) {
    sums[kept_values + pair] += even;
    sums[kept_squares + pair] += even * even;
  }
}

template <typename Lanes, bool kept_row>
CHUNKED_STD_INLINE void add_row(std::uint64_t seed, typename Lanes::Word quad, std::uint32_t row,
                                typename Lanes::Real (&sums)[sum_count]) {
  using Word = typename Lanes::Word;
  Word words[4] = {quad, Word{} + row, Word{}, Word{}};
  philox<Lanes>(words, seed);
  add_pair<Lanes, kept_row, 0>(words[0], words[1], sums);
  add_pair<Lanes, kept_row, 1>(words[2], words[3], sums);
}

/// Adds the rows [row, end). The sums are single precision, so callers pass at most a few hundred rows
/// and carry on in double precision.
template <typename Lanes>
CHUNKED_STD_INLINE void add_rows(std::uint64_t seed, typename Lanes::Word quad, std::uint32_t row,
                                 std::uint32_t end, typename Lanes::Real (&sums)[sum_count]) {
  if (row < end && row % 2 == 1) add_row<Lanes, false>(seed, quad, row++, sums);
  for (; row + 1 < end; row += 2) {
    add_row<Lanes, true>(seed, quad, row, sums);
    add_row<Lanes, false>(seed, quad, row + 1, sums);
  }
  if (row < end) add_row<Lanes, true>(seed, quad, row, sums);
}

}  // namespace chunked_std
