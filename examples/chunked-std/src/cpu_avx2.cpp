#include <immintrin.h>

#include <cstdint>

#include "cpu.h"

namespace chunked_std {
namespace {

struct Avx2 {
  using Word = std::uint32_t __attribute__((vector_size(32)));
  using Int = std::int32_t __attribute__((vector_size(32)));
  using Real = float __attribute__((vector_size(32)));

  static CHUNKED_STD_INLINE void multiply(Word word, std::uint32_t by, Word& high, Word& low) {
    constexpr int swap_halves = 0xB1, odd_lanes = 0xAA;
    const auto factor = reinterpret_cast<__m256i>(Word{} + by), lanes = reinterpret_cast<__m256i>(word);
    const __m256i even = _mm256_mul_epu32(lanes, factor);
    const __m256i odd = _mm256_mul_epu32(_mm256_shuffle_epi32(lanes, swap_halves), factor);
    high =
        reinterpret_cast<Word>(_mm256_blend_epi32(_mm256_shuffle_epi32(even, swap_halves), odd, odd_lanes));
    low = reinterpret_cast<Word>(_mm256_blend_epi32(even, _mm256_shuffle_epi32(odd, swap_halves), odd_lanes));
  }

  static CHUNKED_STD_INLINE Real sqrt(Real value) { return _mm256_sqrt_ps(value); }
};

}  // namespace

void add_tile_avx2(const Tile& tile, double* sums) { add_tile<Avx2>(tile, sums); }

}  // namespace chunked_std
