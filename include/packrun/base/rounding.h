#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>

// Rounding of counts, sizes and durations to the figures that a person would ask a batch system for.
namespace packrun {

/// The quotient, rounded up. `amount` is not negative, and `divisor` is positive.
template <std::integral Count>
constexpr Count divide_up(Count amount, Count divisor) {
  return (amount + divisor - 1) / divisor;
}

/// The least positive multiple of `unit` that is at least `amount`. For Bytes and Duration.
template <class Quantity>
constexpr Quantity round_up(Quantity amount, Quantity unit) {
  return unit * std::max<std::int64_t>(divide_up(amount.count(), unit.count()), 1);
}

}  // namespace packrun
