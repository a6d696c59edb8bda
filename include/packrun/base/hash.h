#pragma once

#include <cstdint>
#include <string_view>

namespace packrun {

/// XXH3, 64 bits. State folders hold these values, so the function must never change.
using Hash = std::uint64_t;

/// Chain calls through `seed` to hash a sequence of strings.
Hash hash_text(std::string_view text, Hash seed = 0);
Hash hash_number(std::uint64_t number, Hash seed = 0);
/// The low half of hash_text(), where a few texts must be told apart.
inline std::uint32_t short_hash(std::string_view text, Hash seed = 0) {
  return static_cast<std::uint32_t>(hash_text(text, seed));
}

}  // namespace packrun
