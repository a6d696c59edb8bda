#include "packrun/base/hash.h"

#include <xxhash.h>

#include <bit>

namespace packrun {

Hash hash_text(std::string_view text, Hash seed) {
  return XXH3_64bits_withSeed(text.data(), text.size(), seed);
}

Hash hash_number(std::uint64_t number, Hash seed) {
  static_assert(std::endian::native == std::endian::little, "state folders are little-endian");
  return XXH3_64bits_withSeed(&number, sizeof number, seed);
}

}  // namespace packrun
