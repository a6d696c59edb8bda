#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "packrun/base/error.h"
#include "packrun/base/units.h"

// Job scripts for Slurm, PBS and Torque.
namespace packrun::batch {

enum class MemoryMode : std::uint8_t { omit, size, all };

/// What one job asks the scheduler for. Its texts hold no control characters.
struct JobRequest {
  std::string scheduler;  ///< `slurm`, `pbs` or `torque`.
  std::string account;
  std::string queue;
  std::optional<Duration> time;
  int nodes = 1;
  Resources node{.cpus = 1};  ///< With no memory unless that is MemoryAsk::size.
  MemoryMode memory = MemoryMode::omit;
  std::string gpu_type;
  std::string log_dir;                  ///< Absolute, or empty for the scheduler's choice.
  std::vector<std::string> directives;  ///< Each replaces any line of ours that sets the same.
  std::vector<std::string> omit_directives;
  std::vector<std::string> prologue;
};

struct JobScript {
  std::string text;  ///< The command is its last line.
  Diagnostics warnings;
};

/// `command` is a `packrun run` line. It gains the flags for whatever the scheduler is not told, or is told
/// less exactly. Throws UserError for text that the scheduler cannot be given.
JobScript job_script(const JobRequest& request, const std::string& job_name, const std::string& folder,
                     std::vector<std::string> command);

/// What a directive sets, so that two ways of saying it compare equal: `time` for `-t 5`, `mem` for
/// every memory flag of Slurm's, `walltime` for `-l walltime=5`. The `#SBATCH` or `#PBS` may be left out.
std::vector<std::string> directive_keys(const std::string& scheduler, std::string_view directive);

/// Throws UserError for what is no directive of this scheduler, or for two memory flags.
void check_directives(const std::string& scheduler, const std::vector<std::string>& directives);
/// Throws UserError for an entry that names no line that packrun ever writes.
void check_omissions(const std::string& scheduler, const std::vector<std::string>& omissions);
/// Throws UserError if `text` has a newline or another control character. `what` begins the message.
void check_one_line(std::string_view what, std::string_view text);

}  // namespace packrun::batch
