#pragma once

#include "workflow/graph.h"

namespace packrun::workflow {

/// Checks that the tasks known so far are within the limit, and that no two would share a name.
void check_tasks(const Workflow& workflow, const GraphTables& tables);

}  // namespace packrun::workflow
