#include "packrun/resume/retry_state.h"

#include <algorithm>

namespace packrun::resume {
namespace {

scheduler::Observation observed(const store::History& history, const store::AttemptRow& attempt,
                                std::optional<Bytes> declared) {
  Duration elapsed = attempt.elapsed;
  const store::RunHistory& run = history.runs[attempt.run];
  // An attempt whose run was killed lasted until about that run's last heartbeat.
  if (elapsed == Duration{} && run.heartbeat && attempt.ending != protocol::Ending::done) {
    elapsed = std::max(run.heartbeat->at - attempt.began, Duration{});
  }
  return {attempt.ending, attempt.fingerprint.inputs.size, attempt.budget, attempt.peak, elapsed, declared};
}

}  // namespace

scheduler::UsageEstimator seed_estimator(const workflow::Workflow& workflow, const store::History& history) {
  scheduler::UsageEstimator estimator(workflow.steps.size());
  constexpr std::size_t kEnoughToLearn = 512;
  std::vector<std::vector<const store::AttemptRow*>> latest(history.steps.size());
  for (auto attempt = history.attempts.rbegin(); attempt != history.attempts.rend(); ++attempt) {
    if (latest[attempt->step].size() < kEnoughToLearn) latest[attempt->step].push_back(&*attempt);
  }
  for (std::size_t i = 0; i < workflow.steps.size(); ++i) {
    const workflow::Step& step = workflow.steps[i];
    const store::StepHistory* known = history.find_step(step.name());
    if (known == nullptr) continue;
    const auto& attempts = latest[static_cast<std::size_t>(known - history.steps.data())];
    for (auto attempt = attempts.rbegin(); attempt != attempts.rend(); ++attempt) {
      estimator.observe(id_at<StepId>(i), observed(history, **attempt, step.resources.memory));
    }
  }
  return estimator;
}

void update_retry_state(scheduler::RetryState& state, const scheduler::UsageEstimator& estimator, StepId step,
                        const workflow::DeclaredResources& declared, const scheduler::Observation& seen,
                        Bytes gpu_budget) {
  const protocol::Ending ending = seen.ending;
  if (ending == protocol::Ending::memory_stop || ending == protocol::Ending::allocation_failed) {
    const Bytes raised = estimator.raised(step, seen);
    state.least_memory = std::max(state.least_memory, std::min(raised, declared.max_memory.value_or(raised)));
  }
  if (ending == protocol::Ending::gpu_memory_failed) state.least_gpu_memory = gpu_budget * 2;
  state.interrupted = ending == protocol::Ending::none || ending == protocol::Ending::interrupted ||
                      ending == protocol::Ending::lost || ending == protocol::Ending::memory_stop ||
                      ending == protocol::Ending::crowded_out;
  state.spent = state.interrupted ? state.spent + seen.elapsed : Duration{};
  state.longest = state.interrupted ? std::max(state.longest, seen.elapsed) : Duration{};
}

void restore_retry_state(scheduler::Scheduler& scheduler, ResumePlanner& planner,
                         const std::vector<graph::TaskRange>& ranges) {
  const store::History& history = planner.history();
  const graph::TaskGraph& graph = scheduler.graph();
  std::vector<const store::AttemptRow*> unfinished;
  for (const graph::TaskRange& range : ranges) {
    const store::StepHistory* step = planner.history_of(range.step);
    if (step == nullptr || graph.catalog().step(range.step).expands) continue;
    for (const TaskId task : range) {
      const ResumePlanner::Note& note = planner.note(task);
      if (note.row == store::kNone || graph.phase(task) > graph::TaskPhase::ready) continue;
      const std::uint32_t last = step->tasks[note.row].last;
      if (last == store::kNone) continue;

      unfinished.clear();
      for (std::uint32_t i = last; i != store::kNone; i = history.attempts[i].previous) {
        const store::AttemptRow& attempt = history.attempts[i];
        if (attempt.ending == protocol::Ending::done ||
            !planner.staleness().has_same_definition(graph.catalog(), task, attempt)) {
          break;
        }
        unfinished.push_back(&attempt);
      }
      scheduler::RetryState state;
      for (auto attempt = unfinished.rbegin(); attempt != unfinished.rend(); ++attempt) {
        update_retry_state(state, scheduler.estimator(), task.step, graph.catalog().declared_resources(task),
                           observed(history, **attempt, {}), (*attempt)->gpu_budget);
      }
      // What a resumable task saved was made from other results, or is not wanted.
      if (note.forced || graph.parent_state(task) != graph::ParentState::committed ||
          graph.parents_stamp(task) != history.attempts[last].fingerprint.parents) {
        state.interrupted = false;
        state.spent = {};
      }
      const bool matters =
          state.interrupted || state.least_memory > Bytes{} || state.least_gpu_memory > Bytes{};
      scheduler.restore_attempts(task, history.attempts[last].number,
                                 matters ? std::optional(state) : std::nullopt);
    }
  }
}

}  // namespace packrun::resume
