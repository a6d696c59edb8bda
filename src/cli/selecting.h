#pragma once

#include <vector>

#include "packrun/cli/command.h"
#include "packrun/state/survey.h"

namespace packrun::cli {

/// `--only`, `--rerun` and `--keep`.
std::vector<Option> selection_options();
Selection selection(const Arguments& arguments);

}  // namespace packrun::cli
