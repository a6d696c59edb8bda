#pragma once

#include "packrun/base/json_writer.h"
#include "packrun/view/report.h"

namespace packrun::view {

/// The page's table, as one JSON value: how many tasks match, and a row for each as far as there is room.
/// If there is not, the failed, running, retried, largest and longest ones come before the rest.
void write_table(JsonWriter& json, const Snapshot& snapshot, const TableQuery& query);

}  // namespace packrun::view
