#include <cstdint>

#include "cpu.h"

namespace chunked_std {
namespace {

/// The compiler's generic vectors, which become SSE2, NEON or scalar code.
struct Portable {
  using Word = std::uint32_t __attribute__((vector_size(16)));
  using Int = std::int32_t __attribute__((vector_size(16)));
  using Real = float __attribute__((vector_size(16)));

  static CHUNKED_STD_INLINE void multiply(Word word, std::uint32_t by, Word& high, Word& low) {
    const auto top = [&](int lane) {
      return static_cast<std::uint32_t>(std::uint64_t{word[lane]} * by >> 32);
    };
    high = Word{top(0), top(1), top(2), top(3)};
    low = word * by;
  }

  static CHUNKED_STD_INLINE Real sqrt(Real value) {
    for (int lane = 0; lane < 4; ++lane) value[lane] = __builtin_sqrtf(value[lane]);
    return value;
  }
};

}  // namespace

void add_tile_portable(const Tile& tile, double* sums) { add_tile<Portable>(tile, sums); }

}  // namespace chunked_std
