#pragma once

#include <string>
#include <vector>

#include "packrun/simulate/plan.h"

// Replaying a table of tasks that were measured elsewhere.
namespace packrun::simulate {

struct TraceRow {
  std::string step;
  Bytes input;
  Bytes declared;
  Bytes peak;
  Duration length{};
  std::uint32_t line = 0;
};

/// Reads tab-separated columns `step`, `input_bytes`, `declared_bytes`, `peak_bytes` and `seconds`, in any
/// order and among any others. Throws UserError.
std::vector<TraceRow> read_trace(const std::string& file);

/// What the scheduler is told of each task's memory.
enum class Budgets {
  declared,    ///< `memory` is what the row declares, or the whole node if that is less.
  learned,     ///< That is only its `memory_hint`.
  true_peaks,  ///< `memory` is the row's peak.
};

/// Each row is an independent task of one CPU, whose memory rises over the first half of its time.
Prediction replay(const std::vector<TraceRow>& rows, const Shape& shape, Budgets budgets);

}  // namespace packrun::simulate
