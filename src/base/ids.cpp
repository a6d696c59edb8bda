#include "packrun/base/ids.h"

#include <fmt/core.h>

#include <random>

namespace packrun {

RunId random_run_id() {
  std::random_device random;
  return RunId{std::uint64_t{random()} << 32U | random()};
}

std::string to_string(RunId run) { return fmt::format("{:016x}", static_cast<std::uint64_t>(run)); }

}  // namespace packrun
