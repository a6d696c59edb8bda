#pragma once

#include <functional>
#include <string>

#include "packrun/store/disk.h"

namespace packrun::store {

/// A name at the top of the state folder that nobody else will use, and that says which process chose it.
std::string temporary_name();

/// Calls `use` with such a name. If that throws, the file is removed, so a full disk gets its room back.
void with_temporary(Disk& disk, const std::function<void(const std::string& name)>& use);

/// Removes the files with such names that their processes left behind.
void remove_stale_temporaries(Disk& disk);

}  // namespace packrun::store
