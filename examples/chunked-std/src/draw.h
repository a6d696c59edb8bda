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

#ifdef __CUDA_ARCH__
#define CHUNKED_STD_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define CHUNKED_STD_UNROLL
#else
#define CHUNKED_STD_UNROLL _Pragma("GCC unroll 16")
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

/// Turns `count` counters into random words, in step so that a processor can overlap their rounds.
/// Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
template <typename Lanes, int count>
CHUNKED_STD_INLINE void philox(std::uint64_t seed, typename Lanes::Word quad, std::uint32_t first_row,
                               typename Lanes::Word (*rows)[4]) {
  using Word = typename Lanes::Word;
  Word state[count][4] = {};
  CHUNKED_STD_UNROLL
  for (int i = 0; i < count; ++i) {
    state[i][0] = quad;
    state[i][1] += first_row + i;
  }
  auto key0 = static_cast<std::uint32_t>(seed);
  auto key1 = static_cast<std::uint32_t>(seed >> 32);
  CHUNKED_STD_UNROLL
  for (int round = 0; round < 10; ++round) {
    CHUNKED_STD_UNROLL
    for (auto& words : state) {
      Word high0, low0, high1, low1;
      Lanes::multiply(words[0], 0xD2511F53U, high0, low0);
      Lanes::multiply(words[2], 0xCD9E8D57U, high1, low1);
      words[0] = high1 ^ (words[1] ^ key0);
      words[1] = low1;
      words[2] = high0 ^ (words[3] ^ key1);
      words[3] = low0;
    }
    key0 += 0x9E3779B9U;
    key1 += 0xBB67AE85U;
  }
  CHUNKED_STD_UNROLL
  for (int i = 0; i < 4 * count; ++i) rows[i / 4][i % 4] = state[i / 4][i % 4];
}

/// The radius of a Box-Muller pair.
template <typename Lanes>
CHUNKED_STD_INLINE typename Lanes::Real draw_radius(typename Lanes::Word word) {
  // In (0, 1], with 31 bits near 0, so the tails reach 6.66 standard deviations.
  return Lanes::radius(Lanes::to_real(word >> 1) * 0x1p-31F + 0x1p-32F) * draw_deviation;
}

/// Adds the two values of a row's Box-Muller pair (0 or 1) to the sums. These are single precision, so
/// callers add at most a few hundred rows and carry on in double precision.
template <typename Lanes>
CHUNKED_STD_INLINE void add_pair(int pair, bool kept_row, typename Lanes::Real radius,
                                 typename Lanes::Word angle, typename Lanes::Real (&sums)[sum_count]) {
  typename Lanes::Real cosine, sine;
  Lanes::turn(angle, radius, cosine, sine);
  const auto even = ((radius * cosine + draw_mean) + added) - centre;
  const auto odd = ((radius * sine + draw_mean) + added) - centre;
  sums[all_values + 2 * pair] += even;
  sums[all_values + 2 * pair + 1] += odd;
  if (kept_row) {
    sums[kept_values + pair] += even;
    sums[kept_squares + pair] += even * even;
  }
}

}  // namespace chunked_std
