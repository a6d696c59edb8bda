#pragma once

#include "packrun/store/disk.h"
#include "packrun/store/history.h"
#include "store/attempt_store.h"

namespace packrun::store {

/// Replays what the journals have gained, with `attempts` in place of History::attempts. Returns whether
/// they had gained anything.
bool replay_into(Disk& disk, History& history, AttemptStore& attempts);

}  // namespace packrun::store
