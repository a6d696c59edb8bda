#pragma once

#include "workflow/graph.h"

namespace packrun::workflow {

/// Refuses sets whose variables would clash with others.
void check_set_names(const Workflow& workflow, Report& report);

/// Warns of commands and paths that seem meant to differ from item to item and would not.
void check_item_variables(const Workflow& workflow, const Step& step, const Entries& entries);

}  // namespace packrun::workflow
