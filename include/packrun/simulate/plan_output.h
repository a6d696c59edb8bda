#pragma once

#include <optional>
#include <string>
#include <vector>

#include "packrun/simulate/recorded_workload.h"

namespace packrun::simulate {

/// All that `plan` has to say.
struct Plan {
  Prediction prediction;
  std::string shape_source;  ///< Where the job's figures came from.
  std::vector<StepStats> steps;
  std::optional<Recommendation> advice;
  std::vector<std::string> notes;
};

std::string plan_text(const Plan& plan);
std::string plan_json(const Plan& plan);

}  // namespace packrun::simulate
