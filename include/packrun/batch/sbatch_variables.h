#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "packrun/base/environment.h"

namespace packrun::batch::slurm {

/// The long name of the option in a word such as `--mem=4G` or `-Aproject`. Empty if it is no option.
std::string option_name(std::string_view word);

/// The `SBATCH_` variables that are set and would beat one of the script's `#SBATCH` lines.
std::vector<std::string> overriding_variables(std::string_view script, const Environment& environment);

}  // namespace packrun::batch::slurm
