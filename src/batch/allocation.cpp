#include "packrun/batch/allocation.h"

#include "batch/host_list.h"
#include "packrun/batch/batch_system.h"

namespace packrun::batch {

std::optional<Allocation> detect_allocation(const Environment& environment) {
  const auto job = enclosing_job(environment);
  if (!job) return std::nullopt;
  return batch_system(job->scheduler, environment)->allocation();
}

const Grant* find_grant(const Allocation& allocation, const std::string& host) {
  const Grant* similar = nullptr;
  for (const auto& grant : allocation.nodes) {
    if (grant.node == host) return &grant;
    if (similar == nullptr && same_host(grant.node, host)) similar = &grant;
  }
  return similar;
}

std::optional<Duration> query_time_left(const Allocation& allocation) {
  const auto system = batch_system(allocation.scheduler, current_environment());
  return system ? system->time_left(allocation.job) : std::nullopt;
}

bool job_is_over(const std::string& scheduler, const std::string& job, std::uint32_t restarts) {
  const auto system = batch_system(scheduler, current_environment());
  return system && !job.empty() && system->is_over(job, restarts);
}

}  // namespace packrun::batch
