#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "packrun/base/environment.h"
#include "packrun/base/reporter.h"
#include "packrun/base/units.h"

namespace packrun::import {

/// A `#SBATCH` or `#PBS` line, cut into words.
struct Directive {
  std::uint32_t line = 0;
  std::vector<std::string> words;
};

/// What a job script asks for each element of its array, whichever scheduler it was written for.
struct ArrayScript {
  std::string scheduler;  ///< As in `[job]`; empty if the script does not show it.
  std::string name;
  std::string array;  ///< As written, with any `%` cap. Empty if the job is no array.
  std::uint32_t array_line = 0;
  int ranks = 1;
  int cpus = 1;  ///< The CPUs of all ranks together.
  int gpus = 0;
  std::string gpu_type;
  std::optional<Bytes> memory;
  std::optional<Duration> time;
  std::string account;
  std::string queue;
  std::string shell;    ///< Replaces the `#!` line.
  std::string workdir;  ///< `~` for the home folder; empty for the one that it is submitted from.
  /// A path for packrun to expand, where `${index}` and `${array_id}` stand for those two.
  std::string log;
  std::uint32_t log_line = 0;
  Variables exports;
  std::vector<std::string> directives;  ///< The directives that suit a packed job as they are.
};

/// Where the script's scheduler puts an element's index.
inline const char* index_variable(const ArrayScript& script) {
  if (script.scheduler == "pbs") return "PBS_ARRAY_INDEX";
  return script.scheduler == "torque" ? "PBS_ARRAYID" : "SLURM_ARRAY_TASK_ID";
}

/// The directives that start with `prefix` and that the scheduler would read. Others are reported.
std::vector<Directive> find_directives(std::string_view script, std::string_view prefix, Reporter& report);

/// Reports "`option` is not carried over".
void not_carried(Reporter& report, std::uint32_t line, std::string_view option, std::string fix);

/// Reads `A=1,B=2`. Names alone need nothing, since tasks inherit packrun's environment.
void add_exports(std::string_view list, ArrayScript& script);

/// `count` times `each`, or nothing if that is zero. Throws UserError.
std::optional<Bytes> total_memory(Bytes each, int count);

/// `default_name` is the job's, unless a directive names it.
ArrayScript read_slurm_script(const std::vector<Directive>& directives, const std::string& default_name,
                              Reporter& report);
ArrayScript read_pbs_script(const std::vector<Directive>& directives, Reporter& report);

}  // namespace packrun::import
