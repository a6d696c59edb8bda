#pragma once

#include <string>

#include "packrun/state/disk.h"

namespace packrun {

/// A name at the top of the state folder that nobody else will use, and that says which process chose it.
std::string temporary_name();

/// Removes the files with such names that their processes left behind.
void remove_stale_temporaries(Disk& disk);

}  // namespace packrun
