#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "packrun/base/owned.h"
#include "packrun/base/units.h"

// Reading /proc and /sys.
namespace packrun::node {

/// A small kernel file that is read again and again. Opening costs several times as much as reading, so
/// it stays open while descriptors are plentiful.
class ProcFile {
 public:
  ProcFile() = default;
  explicit ProcFile(std::string path) : path_(std::move(path)) {}
  ProcFile(pid_t pid, std::string_view name);

  /// Valid until this thread reads another. Nothing once the file or its process is gone.
  std::optional<std::string_view> read();

 private:
  std::string path_;
  Fd file_;
};

/// The first word after `key` on the line that starts with it: `RssAnon:`, `oom_kill`.
std::string_view field(std::string_view text, std::string_view key);
std::optional<std::int64_t> number_field(std::string_view text, std::string_view key);
/// For figures given in kB. Zero if there is none.
Bytes size_field(std::string_view text, std::string_view key);
/// `0-3,8`
std::vector<int> parse_cpu_list(std::string_view text);

struct ProcessStat {
  bool zombie = false;
  pid_t parent = 0;
  pid_t session = 0;
  bool forked = false;  ///< It still runs its parent's program, so it may share its parent's memory.
  std::int64_t faults = 0;
  Duration cpu_time{};  ///< With that of the children it has reaped.
};
std::optional<ProcessStat> read_stat(ProcFile& stat);
std::optional<ProcessStat> read_stat(pid_t pid);

std::vector<std::string> names_in_folder(const std::string& path);
/// Those of `names` that are numbers.
std::vector<int> parse_numbers(const std::vector<std::string>& names);
std::vector<pid_t> parse_pids(std::string_view text);
std::vector<pid_t> all_processes();
std::vector<pid_t> children_of(pid_t pid);
/// Parents come before their children.
std::vector<pid_t> descendants_of(pid_t pid);
/// How many of them took it.
int signal_each(const std::vector<pid_t>& pids, int signal);
/// The value that a variable had when the process started. Nothing for another user's process.
std::optional<std::string> variable_of(pid_t pid, std::string_view name);

}  // namespace packrun::node
