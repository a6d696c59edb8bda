#pragma once

#include <string>

#include "packrun/base/error.h"

namespace packrun::store {

/// Adds a warning about a damaged state file, unless `damage` already has it.
void report_damage(Diagnostics& damage, std::string file, std::string problem, std::string fix);

/// Logs the warnings that this process has not logged yet: a run and its compactions come upon the same ones.
void log_damage(const Diagnostics& damage);

}  // namespace packrun::store
