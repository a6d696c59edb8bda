#pragma once

#include "packrun/base/error.h"
#include "packrun/workflow/workflow.h"

namespace packrun::cli {

/// Has bash read the workflow's shell lines without running them. Its complaints are warnings, since the
/// nodes may have another version of it.
Diagnostics check_shell_syntax(const workflow::Workflow& workflow);

}  // namespace packrun::cli
