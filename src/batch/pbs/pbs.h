#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "batch/registry.h"

namespace packrun::batch::pbs {

// The implementation of BatchSystem for the PBS family, and what its files share.

/// `pro` is PBS Pro or OpenPBS. `unknown` only reads and writes directives, where no scheduler is named.
enum class Flavor { pro, torque, unknown };
inline std::string name_of(Flavor flavor) { return flavor == Flavor::torque ? "torque" : "pbs"; }

RegistryRow registry_row();
std::unique_ptr<ScriptDialect> make_dialect(Flavor flavor);

// Reads what the commands and files of PBS Pro, OpenPBS and Torque hold.

/// One job of `qstat -f`.
struct QstatJob {
  std::string id;
  Environment attributes;

  std::string attribute(std::string_view name) const { return lookup(attributes, name).value_or(""); }
};

std::vector<QstatJob> parse_jobs(std::string_view text);
/// `1048576kb`. A bare number is bytes.
std::optional<Bytes> parse_memory(std::string_view text);
/// Never negative. qstat must have run under TZ=UTC.
std::optional<Duration> time_left(const QstatJob& job, WallTime now);
QueueEntry queue_entry(const QstatJob& job);

/// What a job can find out about itself. Any part may be missing.
struct JobSources {
  std::optional<QstatJob> job;
  std::string node_file;
  std::string gpu_file;
  Duration age{};  ///< The age of the node file, which is written as the job starts.
};
Allocation allocation_from(Flavor flavor, const Environment& environment, const JobSources& sources,
                           WallTime now);

}  // namespace packrun::batch::pbs
