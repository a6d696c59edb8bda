// How near this user is to a limit on processes, in which threads count too.
#pragma once

namespace packrun::node {

/// Whether a task that has just ended may have run into `ulimit -u` or a cgroup's `pids.max`.
bool process_limit_is_in_reach();
/// Whether so much of `ulimit -u` is in use that a task which has just failed may well have.
bool process_limit_is_near();

}  // namespace packrun::node
