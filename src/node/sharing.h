#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

#include "packrun/base/units.h"

namespace packrun::node {

/// By how much these processes' anonymous and shared memory adds up to more than they hold together.
/// It walks their page tables, at some 10 ms a gigabyte, so keepers do it and never the guard.
/// Nothing if one of them has gone.
std::optional<Bytes> measure_overlap(const std::vector<pid_t>& pids);

}  // namespace packrun::node
