#pragma once

#include <optional>
#include <string>
#include <vector>

#include "view/figures.h"

// What to ask for next time.
namespace packrun::view {

struct StepRequest {
  std::optional<Bytes> memory;
  std::optional<Duration> time;
  int cpus = 1;
};

/// One job that would run a shape's share of the whole workflow.
struct JobRequest {
  const RunFigures* basis = nullptr;  ///< The run that it is worked out from.
  int nodes = 1;
  Resources node;
  std::optional<Duration> time;  ///< Unknown while much of the work is in steps that have no done task.
};

StepRequest request_for(const StepFigures& step);
/// One for each shape of job that has run tasks.
std::vector<JobRequest> job_requests(const Figures& figures, const store::History& history);

}  // namespace packrun::view
