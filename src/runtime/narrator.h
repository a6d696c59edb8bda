#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "packrun/base/log.h"
#include "packrun/base/terminal.h"
#include "packrun/controller/run_controller.h"
#include "packrun/runtime/master.h"

namespace packrun::runtime {

/// What a run tells the person who watches its terminal, or reads its job's log.
class Narrator {
 public:
  Narrator(const workflow::Workflow& workflow, const RunOptions& options);
  Narrator(const Narrator&) = delete;
  Narrator& operator=(const Narrator&) = delete;
  ~Narrator();

  /// What each node has, and how that is known.
  static void tell_nodes(const World& world, std::optional<Duration> time_left);
  /// Returns when it next wants to be called.
  Instant tell_progress(controller::RunController& coordinator, Instant now);
  void tell_end(const std::optional<controller::RunProgress>& tally, const controller::RunResult& conclusion);

 private:
  void clear_line();

  const workflow::Workflow* workflow_;
  const RunOptions* options_;
  Terminal terminal_;
  log::Sink sink_before_;
  std::atomic<bool> line_shown_ = false;
  Instant next_;
};

}  // namespace packrun::runtime
