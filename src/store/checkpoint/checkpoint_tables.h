#pragma once

#include "packrun/base/hdf5.h"
#include "packrun/store/history.h"
#include "store/attempt_store.h"

// What is inside checkpoint.h5. Callers hold an hdf5::Lock, and failures are hdf5::Error.
namespace packrun::store {

void write_tables(hid_t file, const History& history, AttemptStore& attempts);
/// `history` and `attempts` start empty.
void read_tables(hid_t file, History& history, AttemptStore& attempts);
std::vector<RunHistory> read_runs(hid_t file);

}  // namespace packrun::store
