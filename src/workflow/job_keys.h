#pragma once

#include "packrun/workflow/workflow.h"
#include "workflow/entries.h"

namespace packrun::workflow {

/// Reads `[job]` and `[jobs.NAME]`. The workflow has its steps.
void read_jobs(const Entries& top, Workflow& workflow);

}  // namespace packrun::workflow
