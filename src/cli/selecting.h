#pragma once

#include <vector>

#include "packrun/cli/command.h"
#include "packrun/resume/dry_run.h"

namespace packrun::cli {

/// `--only`, `--rerun` and `--keep`.
std::vector<Option> selection_options();
resume::Selection selection(const Arguments& arguments);

}  // namespace packrun::cli
