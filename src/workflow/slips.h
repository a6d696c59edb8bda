#pragma once

#include "workflow/graph.h"

namespace packrun::workflow {

/// Warns of what is valid but is seldom meant: habits from the shell and from other runners. The workflow
/// has no errors.
void warn_of_slips(const Workflow& workflow, const Entries& top, const GraphTables& tables);

}  // namespace packrun::workflow
