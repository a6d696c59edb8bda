#pragma once

#include "packrun/workflow/workflow.h"
#include "workflow/entries.h"

namespace packrun::workflow {

/// Reads all of a `[steps.NAME]` table but `each` and `after`. The workflow has its items and limits.
void read_step(const Entries& entries, const Workflow& workflow, Step& step);

}  // namespace packrun::workflow
