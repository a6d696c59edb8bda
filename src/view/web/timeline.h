#pragma once

#include "packrun/base/json_writer.h"
#include "view/analysis/usage.h"
#include "view/web/timeline_layout.h"

// The data of the page's charts over time. Each function writes one field into an open object.
namespace packrun::view {

/// The axis, the runs on it, and for each row its tasks and its memory.
void write_timeline(JsonWriter& json, const Snapshot& snapshot, const TimelineLayout& layout);
/// A strip for each device, or for each row's devices together if there are too many.
void write_gpu_use(JsonWriter& json, const Snapshot& snapshot, const TimelineLayout& layout);

}  // namespace packrun::view
