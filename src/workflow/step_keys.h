#pragma once

#include "entries.h"
#include "packrun/workflow/workflow.h"

namespace packrun::inline loader {

/// Reads all of a `[steps.NAME]` table but `each` and `after`. The workflow has its items and limits.
void read_step(const Entries& entries, const Workflow& workflow, Step& step);

}  // namespace packrun::inline loader
