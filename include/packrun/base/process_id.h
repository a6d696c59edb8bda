#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "packrun/base/fields.h"

namespace packrun {

/// Identifies one process uniquely, even though pids are reused and machines reboot.
struct ProcessId {
  std::string host;
  std::string boot_id;  ///< Includes the PID namespace, since a pid means nothing outside it.
  std::int32_t pid = 0;
  std::uint64_t start_ticks = 0;

  bool operator==(const ProcessId&) const = default;
  PACKRUN_RECORD(host, boot_id, pid, start_ticks)
};

ProcessId own_process_id();
/// What is known of a run or a batch job that has fallen silent.
enum class Liveness : std::uint8_t { unknown, gone, alive, suspended };

/// Whether the process still runs. Returns nothing if it is on another machine.
std::optional<bool> is_alive(const ProcessId& process);

}  // namespace packrun
