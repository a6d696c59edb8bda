#include "packrun/base/ids.h"

#include <fmt/core.h>

namespace packrun {

std::string to_string(RunId run) { return fmt::format("{:016x}", static_cast<std::uint64_t>(run)); }

}  // namespace packrun
