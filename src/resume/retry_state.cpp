#include "packrun/resume/retry_state.h"

#include <algorithm>

namespace packrun::resume {
namespace {

scheduler::Observation observed(const store::History& history, const store::AttemptRow& attempt,
                                std::optional<Bytes> declared) {
  Duration elapsed = attempt.elapsed;
  const store::RunHistory& run = history.runs[attempt.run];
  // Its run was killed, and it lasted about as long as that did.
  if (elapsed == Duration{} && run.heartbeat && attempt.ending != protocol::Ending::done) {
    elapsed = std::max(run.heartbeat->at - attempt.began, Duration{});
  }
  return {attempt.ending, attempt.fingerprint.inputs.size, attempt.budget, attempt.peak, elapsed, declared};
}

}  // namespace

void seed_estimator(scheduler::UsageEstimator& model, const workflow::Workflow& workflow,
                    const store::History& history) {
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
      model.observe(id_at<StepId>(i), observed(history, **attempt, step.resources.memory));
    }
  }
}

void update_retry_state(scheduler::RetryState& past, const scheduler::UsageEstimator& model, StepId step,
                        const workflow::DeclaredResources& needs, const scheduler::Observation& seen,
                        Bytes gpu_budget) {
  const protocol::Ending ending = seen.ending;
  if (ending == protocol::Ending::memory_stop || ending == protocol::Ending::allocation_failed) {
    const Bytes raised = model.raised(step, seen);
    past.least_memory = std::max(past.least_memory, std::min(raised, needs.max_memory.value_or(raised)));
  }
  if (ending == protocol::Ending::gpu_memory_failed) past.least_gpu_memory = gpu_budget * 2;
  past.interrupted = ending == protocol::Ending::none || ending == protocol::Ending::interrupted ||
                     ending == protocol::Ending::lost || ending == protocol::Ending::memory_stop ||
                     ending == protocol::Ending::crowded_out;
  past.spent = past.interrupted ? past.spent + seen.elapsed : Duration{};
  past.longest = past.interrupted ? std::max(past.longest, seen.elapsed) : Duration{};
}

void restore_retry_state(scheduler::Scheduler& scheduler, const scheduler::UsageEstimator& model,
                         ResumePlanner& resume, const std::vector<graph::TaskRange>& spans) {
  const store::History& history = resume.history();
  const graph::TaskGraph& graph = resume.graph();
  std::vector<const store::AttemptRow*> unfinished;
  for (const graph::TaskRange& span : spans) {
    const store::StepHistory* step = resume.history_of(span.step);
    if (step == nullptr || graph.catalog().step(span.step).expands) continue;
    for (TaskId task{span.step, span.begin}; task.index < span.end; ++task.index) {
      const ResumePlanner::Note& note = resume.note(task);
      if (note.row == store::kNone || graph.phase(task) > graph::TaskPhase::ready) continue;
      const std::uint32_t last = step->tasks[note.row].last;
      if (last == store::kNone) continue;

      unfinished.clear();
      for (std::uint32_t i = last; i != store::kNone; i = history.attempts[i].previous) {
        const store::AttemptRow& attempt = history.attempts[i];
        if (attempt.ending == protocol::Ending::done ||
            !resume.staleness().has_same_definition(graph.catalog(), task, attempt)) {
          break;
        }
        unfinished.push_back(&attempt);
      }
      scheduler::RetryState past;
      for (auto attempt = unfinished.rbegin(); attempt != unfinished.rend(); ++attempt) {
        update_retry_state(past, model, task.step, graph.catalog().declared_resources(task),
                           observed(history, **attempt, {}), (*attempt)->gpu_budget);
      }
      // What it saved was made from other results, or is not wanted.
      if (note.forced || graph.parent_state(task) != graph::ParentState::committed ||
          graph.parents_stamp(task) != history.attempts[last].fingerprint.parents) {
        past.interrupted = false;
        past.spent = {};
      }
      const bool matters = past.interrupted || past.least_memory > Bytes{} || past.least_gpu_memory > Bytes{};
      scheduler.restore_attempts(task, history.attempts[last].number,
                                 matters ? std::optional(past) : std::nullopt);
    }
  }
}

}  // namespace packrun::resume
