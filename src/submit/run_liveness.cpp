#include "packrun/submit/run_liveness.h"

#include <unistd.h>

#include "packrun/batch/batch_system.h"

namespace packrun::submit {

Liveness liveness_of(const store::RunOwner& owner, const Environment& environment) {
  const std::optional<bool> process_lives = is_alive(owner.process);
  if (process_lives == false) return Liveness::gone;
  const auto system = batch::batch_system(owner.scheduler, environment);
  if (!system || owner.job.empty()) return Liveness::unknown;
  const Liveness job = system->liveness_of(
      {owner.job, owner.restarts, owner.cluster, owner.user.value_or(getuid()) == getuid()});
  // A process can escape from its job.
  return job == Liveness::gone && process_lives ? Liveness::unknown : job;
}

}  // namespace packrun::submit
