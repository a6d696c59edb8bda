#pragma once

#include <fmt/core.h>
#include <sys/types.h>

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "node/board.h"
#include "node/process_limits.h"
#include "packrun/protocol/messages.h"

// What a rank and a keeper say to each other. A keeper does all that may wait on a shared file system.
namespace packrun::node {

/// The same for all tasks of a run on one node.
struct Site {
  std::string run;  ///< As in PACKRUN_RUN.
  std::string node;
  std::string folder;
  std::string state_folder;
  std::string scratch_folder;  ///< The run's own on this node. Made when first needed.
  std::string scratch_error;   ///< Why there is none.
  bool packed_logs = false;
  std::vector<std::string> device_ids;
  std::vector<std::string> stated_names;  ///< Those that `[env]` sets.

  std::string scratch_of(const protocol::AttemptId& attempt) const {
    return fmt::format("{}/{}-{}-{}", scratch_folder, index_of(attempt.task.step), attempt.task.index,
                       attempt.number);
  }
  PACKRUN_FIELDS(run, node, folder, state_folder, scratch_folder, scratch_error, packed_logs, device_ids,
                 stated_names)
};

/// What a process inherits.
struct Heritage {
  Environment environment;
  std::optional<ProcessLimits> limits;  ///< Nothing for those that the rank was started with.
  PACKRUN_FIELDS(environment, limits)
};

/// The step that the following attempts are of.
struct Assign {
  Site site;
  protocol::StepCommand
      step;  ///< Its `env` starts with those values of `[env]` that differ from task to task.
  Heritage heritage;
  PACKRUN_FIELDS(site, step, heritage)
};

struct Pin {
  std::vector<int> cpus;
  PACKRUN_FIELDS(cpus)
};

/// Answered by SetUp.
struct RunSetup {
  std::string script;
  std::string folder;
  Heritage heritage;
  Variables values;  ///< Shown to the script where they resolve, and taken back afterwards.
  PACKRUN_FIELDS(script, folder, heritage, values)
};

/// Kill the processes of these runs and remove these folders. Answered by Swept.
struct Sweep {
  std::vector<std::string> runs;
  std::vector<std::string> folders;
  std::string own_scratch;  ///< This run's folder, to remove at the end if it is empty.
  PACKRUN_FIELDS(runs, folders, own_scratch)
};

/// Answered by Measured.
struct Measure {
  std::vector<pid_t> pids;
  PACKRUN_FIELDS(pids)
};

using ToKeeper = std::variant<Assign, Pin, RunSetup, Sweep, Measure, order::Start, order::Revoke, order::Stop,
                              order::Retire, order::Finish>;

/// An attempt's end as its keeper saw it. Its peak is that of its largest process.
struct Outcome {
  report::Ended ended;
  Launch launch = 0;
  bool evicted = false;               ///< The guard knows why.
  std::vector<std::string> unsynced;  ///< Outputs that it leaves to the Saver.
  PACKRUN_FIELDS(ended, launch, evicted, unsynced)
};

struct SetUp {
  std::string error;   ///< One line.
  std::string output;  ///< The end of what it printed.
  Heritage heritage;
  bool left_processes = false;  ///< Servers, which live as long as their keeper.
  PACKRUN_FIELDS(error, output, heritage, left_processes)
};

struct Swept {
  PACKRUN_NO_FIELDS
};

struct Measured {
  /// By how much the processes' sizes add up to more than they hold together. Nothing if one has gone.
  std::optional<Bytes> overlap;
  Duration cost{};
  PACKRUN_FIELDS(overlap, cost)
};

using FromKeeper = std::variant<report::Began, Outcome, report::Returned, report::Retired, report::Notice,
                                SetUp, Swept, Measured>;

}  // namespace packrun::node
