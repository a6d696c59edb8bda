#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace packrun::workflow {

/// One comma-separated part of a range: `7`, `1-100` or `0-99:5`.
struct RangePart {
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  std::uint64_t stride = 1;
  std::size_t digits = 0;  ///< The width to pad to, where the first number has leading zeros.
};

/// Parses Slurm's array syntax. `1-0` is empty, so that `1-$pieces` may be. Throws UserError, also past the
/// limit on items.
std::vector<RangePart> parse_range(std::string_view text);

void for_each_number(const std::vector<RangePart>& range, const std::function<void(std::string_view)>& visit);

}  // namespace packrun::workflow
