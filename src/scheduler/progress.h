#pragma once

#include <optional>
#include <vector>

#include "scheduler/components.h"

// What the scheduler can tell of the work that remains. Nothing here decides what runs.
namespace packrun::scheduler {

/// Each step's counts, with the tasks that other jobs have claimed counted as running.
graph::Backlog current_backlog(Components& s);
bool has_work_to_come(const Components& s);
std::vector<PendingStep> find_pending_steps(Components& s, Instant now);
/// The longer of the critical path and all remaining work spread over the job. Nothing until some step's
/// duration is known.
std::optional<Duration> estimate_time_left(Components& s, Instant now);

}  // namespace packrun::scheduler
