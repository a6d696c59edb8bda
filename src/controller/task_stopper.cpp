#include "controller/task_stopper.h"

#include <fmt/core.h>

#include <csignal>

#include "packrun/base/log.h"
#include "packrun/base/subprocess.h"
#include "packrun/base/text.h"

namespace packrun::controller {

std::string TaskStopper::reason_for(int signal) {
  return fmt::format("stopped by {}", signal_name(signal).value_or("a signal"));
}

Duration TaskStopper::grace_after(int signal, NodeId node, Instant now) {
  // What is not saved by the batch system's SIGKILL is lost.
  if (signal == SIGTERM && run_.settings.kill_wait) return *run_.settings.kill_wait * 3 / 4;
  if (signal != SIGINT || node != NodeId{0}) return Duration::max();
  if (!first_interrupt_) {
    first_interrupt_ = now;
    hint_at_ = now + 500ms;
  }
  // A terminal and a launcher may both pass on one Ctrl-C.
  return now >= *first_interrupt_ + 100ms ? Duration{} : Duration::max();
}

bool TaskStopper::stop(std::string reason, Duration longest_grace, Instant now) {
  scheduler::Scheduler& scheduler = run_.scheduler();
  // After the grace, SIGKILL must take effect, `finally` run, and the report arrive.
  const Duration to_report = longest_grace == Duration{} ? 2s : 10s;
  const Instant give_up_at = now + std::min(longest_grace, scheduler.longest_grace()) + to_report;
  if (!is_stopping()) {
    reason_ = std::move(reason);
    if (scheduler.running() > 0)
      log::info(fmt::format("Stopping {}: {}", count_of(scheduler.running(), "task"), reason_));
  } else if (!give_up_at_ || give_up_at >= *give_up_at_ || longest_grace > Duration{}) {
    return false;
  }
  give_up_at_ = run_.job_end ? std::min(give_up_at, std::max(*run_.job_end - 200ms, now)) : give_up_at;
  scheduler.stop(longest_grace);
  return true;
}

void TaskStopper::advance(Instant now) {
  if (give_up_at_ && now >= *give_up_at_) give_up_on_nodes(now);
  if (hint_at_ && now >= *hint_at_) {
    hint_at_.reset();
    if (run_.scheduler().running() > 0)
      log::info("Waiting for tasks to stop. Ctrl-C again stops them at once");
  }
  run_.wake_at(std::min(give_up_at_.value_or(Instant::max()), hint_at_.value_or(Instant::max())));
}

void TaskStopper::give_up_on_nodes(Instant now) {
  give_up_at_.reset();
  may_have_left_tasks_ = run_.scheduler().running() > 0;
  for (std::size_t i = 0; i < run_.settings.nodes.size(); ++i) {
    const auto node = id_at<NodeId>(i);
    if (i > 0 && run_.scheduler().reserved(node).cpus > 0) run_.io.abandon(node);
    run_.scheduler().lose(node, protocol::Ending::interrupted, scheduler::kRunStopped, now);
  }
}

}  // namespace packrun::controller
