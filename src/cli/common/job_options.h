#pragma once

#include <vector>

#include "cli/common/options.h"
#include "packrun/submit/submit.h"

// What the commands that talk to the batch system share: `script`, `submit`, `scale` and `cancel`.
namespace packrun::cli {

/// A flag for each key of `[job]`, and the options that a job script passes on to `run`.
std::vector<Option> job_options();
submit::SubmitOptions submit_options(const Arguments& arguments);
submit::OutputStreams standard_streams();

}  // namespace packrun::cli
