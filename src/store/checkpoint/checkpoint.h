#pragma once

#include <optional>
#include <vector>

#include "packrun/base/encoding.h"
#include "packrun/base/hdf5.h"
#include "packrun/store/disk.h"
#include "packrun/store/history.h"
#include "store/attempt_store.h"

namespace packrun::store {

enum class CheckpointState { missing, intact, damaged };

/// Fills an empty history, with `attempts` in place of History::attempts. Of a damaged checkpoint it gets
/// only a warning. Throws UserError if the format is newer.
CheckpointState read_checkpoint(Disk& disk, History& history, AttemptStore& attempts);

/// Reads only the checkpoint's runs, which is quick. Nothing if it is missing or damaged.
std::optional<std::vector<RunHistory>> read_checkpoint_runs(Disk& disk);

/// Replaces the checkpoint in one step, and keeps a damaged one under another name. Throws SaveError.
void write_checkpoint(Disk& disk, const History& history, AttemptStore& attempts, CheckpointState replaced);

// What is inside checkpoint.h5. Callers hold an hdf5::Lock, and failures are hdf5::Error.

void write_tables(hid_t file, const History& history, AttemptStore& attempts);
/// `history` and `attempts` start empty.
void read_tables(hid_t file, RecordLayout layout, History& history, AttemptStore& attempts);
std::vector<RunHistory> read_runs(hid_t file, RecordLayout layout);

}  // namespace packrun::store
