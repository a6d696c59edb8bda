#pragma once

#include "packrun/workflow/workflow.h"
#include "workflow/entries.h"

namespace packrun::workflow {

/// Reads a step's resource keys into `needs` and `item_needs`, and tries the latter on every item that is
/// known.
void read_needs(const Entries& entries, const Workflow& workflow, Step& step);

}  // namespace packrun::workflow
