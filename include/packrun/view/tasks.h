#pragma once

#include <string>
#include <string_view>

#include "packrun/view/snapshot.h"

// What `packrun tasks` prints.
namespace packrun::view {

enum class TableFormat { text, json, csv };

/// A row for each task, in the workflow's order of steps. Memory does not grow with the rows.
void write_tasks(const Snapshot& snapshot, TableFormat format, bool only_failed, const OutputSink& output);

/// Quoted where needed, and with `'` before anything that a spreadsheet would take for a formula.
std::string csv_field(std::string_view text);

}  // namespace packrun::view
