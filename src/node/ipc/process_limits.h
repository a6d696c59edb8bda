#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "packrun/base/fields.h"

namespace packrun::node {

/// The umask and the soft limits that `setup` lines commonly change, as in `ulimit -s unlimited`.
struct ProcessLimits {
  std::uint32_t mask = 0;
  std::vector<std::uint64_t> soft;

  /// bash commands that print what parse() reads.
  static constexpr std::string_view kListing =
      "set +o posix; umask; ulimit -Ss; ulimit -Sn; ulimit -Sc; ulimit -Su; ulimit -Sl";
  static std::optional<ProcessLimits> parse(std::string_view listing);
  static ProcessLimits current();
  /// Applies the limits to this process, and so to those that it starts.
  void apply() const;

  PACKRUN_FIELDS(mask, soft)
};

}  // namespace packrun::node
