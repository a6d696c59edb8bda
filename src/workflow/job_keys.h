#pragma once

#include "entries.h"
#include "packrun/workflow/workflow.h"

namespace packrun::inline loader {

/// Reads `[job]` and `[jobs.NAME]`. The workflow has its steps.
void read_jobs(const Entries& top, Workflow& workflow);

}  // namespace packrun::inline loader
