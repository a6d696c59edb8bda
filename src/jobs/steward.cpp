#include "packrun/jobs/steward.h"

namespace packrun {

std::optional<std::string> submitted_text(const std::string&, const JobRole&, const Environment&) {
  return std::nullopt;
}

struct Steward::Impl {
  const Workflow& workflow;
  JobRole role;
};

Steward::Steward(const Workflow& workflow, std::string, JobRole role, std::optional<Allocation>, Environment)
    : impl_(std::make_unique<Impl>(Impl{workflow, std::move(role)})) {}

Steward::~Steward() = default;

JobDuties Steward::begin() {
  const JobRole& role = impl_->role;
  if (role.resubmit || !role.shape.empty() || !role.submission.empty()) {
    throw UserError("--job, --submission and --resubmit are not built yet");
  }
  const auto count = impl_->workflow.steps.size();
  return {.steps = std::vector<bool>(count, true), .elsewhere = std::vector<std::vector<Resources>>(count)};
}

bool Steward::tend(const Backlog&) { return false; }

void Steward::end(ExitStatus, const Backlog&, bool) {}

}  // namespace packrun
