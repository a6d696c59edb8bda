#pragma once

#include <cstdint>

#include "packrun/base/hash.h"
#include "packrun/base/units.h"

namespace packrun::faults {

/// Gives the same draws with every compiler and library, so a seed means the same everywhere. Draw at
/// most once among a call's arguments, since their order is the compiler's choice.
class Rng {
 public:
  explicit Rng(std::uint64_t seed) : seed_(seed) {}

  std::uint64_t bits() { return hash_number(draws_++, seed_); }
  /// Inclusive.
  int between(int least, int most) {
    return least + static_cast<int>(bits() % static_cast<std::uint64_t>(most - least + 1));
  }
  bool one_in(int count) { return between(1, count) == 1; }
  Duration up_to(Duration most) {
    return Duration{static_cast<std::int64_t>(bits() % static_cast<std::uint64_t>(most.count() + 1))};
  }

 private:
  std::uint64_t seed_;
  std::uint64_t draws_ = 0;
};

}  // namespace packrun::faults
