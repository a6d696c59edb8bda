#pragma once

#include "graph.h"

namespace packrun::inline loader {

/// Checks that the tasks known so far are within the limit, and that no two would share a name.
void check_tasks(const Workflow& workflow, const GraphTables& tables);

}  // namespace packrun::inline loader
