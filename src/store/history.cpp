#include "packrun/store/history.h"

#include <algorithm>
#include <utility>

namespace packrun::store {

const StepHistory* History::find_step(std::string_view name) const {
  const auto found = std::ranges::find(steps, name, &StepHistory::name);
  return found == steps.end() ? nullptr : &*found;
}

const RunHistory* History::find_run(RunId id) const {
  const auto found = std::ranges::find_if(runs, [&](const auto& run) { return run.started.run == id; });
  return found == runs.end() ? nullptr : &*found;
}

const RunHistory* History::latest_run() const {
  const auto rank = [](const RunHistory& run) { return std::pair(run.started.generation, run.started.run); };
  const RunHistory* latest = nullptr;
  for (const RunHistory& run : runs) {
    if (run.planned && (latest == nullptr || rank(run) > rank(*latest))) latest = &run;
  }
  return latest;
}

}  // namespace packrun::store
