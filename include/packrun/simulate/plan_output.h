#pragma once

#include <optional>
#include <string>
#include <vector>

#include "packrun/simulate/recorded_workload.h"

// What `packrun plan` prints, as text or JSON.
namespace packrun::simulate {

/// The prediction for one job, the figures that it rests on, and what to ask for instead.
struct PlanSummary {
  Prediction prediction;
  std::string shape_source;  ///< Where the job's figures came from.
  std::vector<StepStats> steps;
  std::optional<Recommendation> advice;
  std::vector<std::string> notes;
};

std::string plan_text(const PlanSummary& plan);
std::string plan_json(const PlanSummary& plan);

}  // namespace packrun::simulate
