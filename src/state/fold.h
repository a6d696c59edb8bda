#pragma once

#include "attempt_store.h"
#include "packrun/state/disk.h"
#include "packrun/state/history.h"

namespace packrun {

/// Folds in what the journals have gained, with `attempts` in place of History::attempts. Returns whether
/// they had gained anything.
bool fold_journals(Disk& disk, History& history, AttemptStore& attempts);

}  // namespace packrun
