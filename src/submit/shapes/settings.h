#pragma once

#include <string>

#include "packrun/submit/shapes.h"

// The text of single job settings.
namespace packrun::submit {

/// Sets what the key stands for, and throws UserError for a bad value. Its severity is a warning
/// where only the environment is at fault. `scheduler` must be set first.
void apply_setting(const workflow::Workflow& workflow, const std::string& key, const JobSetting& setting,
                   JobShape& shape);

}  // namespace packrun::submit
