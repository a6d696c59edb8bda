#include <immintrin.h>

#include <cstdint>

#include "cpu.h"

namespace chunked_std {
namespace {

struct Avx512 {
  using Word = std::uint32_t __attribute__((vector_size(64)));
  using Int = std::int32_t __attribute__((vector_size(64)));
  using Real = float __attribute__((vector_size(64)));

  // The masked forms, with every lane on: GCC 12 warns about the undefined source in the plain ones.
  static CHUNKED_STD_INLINE void multiply(Word word, std::uint32_t by, Word& high, Word& low) {
    const auto factor = reinterpret_cast<__m512i>(Word{} + by), lanes = reinterpret_cast<__m512i>(word);
    const __m512i even = _mm512_maskz_mul_epu32(0xFF, lanes, factor);
    const __m512i odd = _mm512_maskz_mul_epu32(0xFF, _mm512_maskz_srli_epi64(0xFF, lanes, 32), factor);
    high = reinterpret_cast<Word>(_mm512_mask_shuffle_epi32(odd, 0x5555, even, _MM_PERM_CDAB));
    low = reinterpret_cast<Word>(_mm512_mask_shuffle_epi32(even, 0xAAAA, odd, _MM_PERM_CDAB));
  }

  static CHUNKED_STD_INLINE Real sqrt(Real value) { return _mm512_maskz_sqrt_ps(0xFFFF, value); }
};

}  // namespace

void add_tile_avx512(const Tile& tile, double* sums) { add_tile<Avx512>(tile, sums); }

}  // namespace chunked_std
