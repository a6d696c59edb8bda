#include "store/temporary.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <atomic>
#include <chrono>

#include "packrun/base/error.h"
#include "packrun/base/hash.h"
#include "packrun/base/process_id.h"
#include "packrun/base/text.h"
#include "packrun/base/units.h"

namespace packrun::store {
namespace {

constexpr std::string_view kTemporaryPrefix = "writing.";
constexpr std::string_view kTemporarySuffix = ".tmp";

std::string machine_of(const ProcessId& process) {
  return fmt::format("{:016x}", hash_text(process.boot_id, hash_text(process.host)));
}

/// No answer if it ran on another machine.
std::optional<bool> maker_is_alive(std::string_view name) {
  const auto fields = split(name.substr(kTemporaryPrefix.size()), '-');
  ProcessId maker = own_process_id();
  if (fields.size() != 4 || fields[0] != machine_of(maker)) return std::nullopt;
  const auto pid = parse_integer(fields[1]);
  const auto start_ticks = parse_integer(fields[2]);
  if (!pid || !start_ticks) return std::nullopt;
  maker.pid = static_cast<std::int32_t>(*pid);
  maker.start_ticks = static_cast<std::uint64_t>(*start_ticks);
  return is_alive(maker);
}

/// A file in use is written every moment, so this allows for clocks that are far apart.
bool long_untouched(const std::string& path) {
  constexpr auto kLong = 1h;
  struct stat status {};
  return stat(path.c_str(), &status) == 0 &&
         wall_now() - WallTime(std::chrono::seconds(status.st_mtime)) > kLong;
}

}  // namespace

std::string temporary_name() {
  static std::atomic<std::uint64_t> count = 0;
  const ProcessId self = own_process_id();
  return fmt::format("{}{}-{}-{}-{}{}", kTemporaryPrefix, machine_of(self), self.pid, self.start_ticks,
                     ++count, kTemporarySuffix);
}

void with_temporary(Disk& disk, const std::function<void(const std::string&)>& use) {
  const std::string name = temporary_name();
  try {
    use(name);
  } catch (...) {
    try {
      disk.remove(name);
    } catch (const SaveError&) {  // NOLINT(bugprone-empty-catch)
      // A later compaction removes it, and the first failure is the one to tell.
    }
    throw;
  }
}

void remove_stale_temporaries(Disk& disk) {
  for (const std::string& name : disk.list("")) {
    if (!name.starts_with(kTemporaryPrefix) || !name.ends_with(kTemporarySuffix)) continue;
    const std::optional<bool> alive = maker_is_alive(name);
    if (alive ? !*alive : long_untouched(disk.full_path(name))) disk.remove(name);
  }
}

}  // namespace packrun::store
