#pragma once

#include <atomic>
#include <optional>

#include "packrun/base/log.h"
#include "packrun/base/terminal.h"
#include "packrun/controller/run_controller.h"
#include "packrun/runtime/master.h"

namespace packrun::runtime {

/// Prints a run's nodes, progress and result: with a progress bar on a terminal, else as lines of the log.
class ProgressPrinter {
 public:
  ProgressPrinter(const workflow::Workflow& workflow, const RunOptions& options);
  ~ProgressPrinter();

  /// Prints each node's resources, and how they were detected.
  static void print_nodes(const NodeLinks& links, std::optional<Duration> time_left);
  /// Prints the progress if an update is due. Returns the time of the next update.
  Instant print_progress(controller::RunController& run, Instant now);
  void print_result(const std::optional<controller::RunProgress>& progress,
                    const controller::RunResult& result);

 private:
  void clear_line();

  const workflow::Workflow* workflow_;
  const RunOptions* options_;
  Terminal terminal_;
  log::Sink previous_sink_;
  std::atomic<bool> line_shown_ = false;
  Instant next_;
};

}  // namespace packrun::runtime
