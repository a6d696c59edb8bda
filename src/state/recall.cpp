#include "recall.h"

#include <algorithm>

namespace packrun {
namespace {

Observation observed(const History& history, const AttemptRow& attempt, std::optional<Bytes> declared) {
  Duration elapsed = attempt.elapsed;
  const RunHistory& run = history.runs[attempt.run];
  // Its run was killed, and it lasted about as long as that did.
  if (elapsed == Duration{} && run.pulse && attempt.ending != Ending::done) {
    elapsed = std::max(run.pulse->at - attempt.began, Duration{});
  }
  return {attempt.ending, attempt.fingerprint.inputs.size, attempt.budget, attempt.peak, elapsed, declared};
}

}  // namespace

void teach(Model& model, const Workflow& workflow, const History& history) {
  constexpr std::size_t kEnoughToLearn = 512;
  std::vector<std::vector<const AttemptRow*>> latest(history.steps.size());
  for (auto attempt = history.attempts.rbegin(); attempt != history.attempts.rend(); ++attempt) {
    if (latest[attempt->step].size() < kEnoughToLearn) latest[attempt->step].push_back(&*attempt);
  }
  for (std::size_t i = 0; i < workflow.steps.size(); ++i) {
    const Step& step = workflow.steps[i];
    const StepHistory* known = history.find_step(step.name());
    if (known == nullptr) continue;
    const auto& attempts = latest[static_cast<std::size_t>(known - history.steps.data())];
    for (auto attempt = attempts.rbegin(); attempt != attempts.rend(); ++attempt) {
      model.observe(id_at<StepId>(i), observed(history, **attempt, step.needs.memory));
    }
  }
}

void extend_past(Past& past, const Model& model, StepId step, const Needs& needs, const Observation& seen,
                 Bytes gpu_budget) {
  const Ending ending = seen.ending;
  if (ending == Ending::memory_stop || ending == Ending::allocation_failed) {
    const Bytes raised = model.raised(step, seen);
    past.least_memory = std::max(past.least_memory, std::min(raised, needs.max_memory.value_or(raised)));
  }
  if (ending == Ending::gpu_memory_failed) past.least_gpu_memory = gpu_budget * 2;
  past.interrupted = ending == Ending::none || ending == Ending::interrupted || ending == Ending::lost ||
                     ending == Ending::memory_stop || ending == Ending::crowded_out;
  past.spent = past.interrupted ? past.spent + seen.elapsed : Duration{};
  past.longest = past.interrupted ? std::max(past.longest, seen.elapsed) : Duration{};
}

void recall(Scheduler& scheduler, const Model& model, Resume& resume, const std::vector<Span>& spans) {
  const History& history = resume.history();
  const Graph& graph = resume.graph();
  std::vector<const AttemptRow*> unfinished;
  for (const Span& span : spans) {
    const StepHistory* step = resume.history_of(span.step);
    if (step == nullptr || graph.catalog().stage(span.step).reads) continue;
    for (TaskId task{span.step, span.begin}; task.index < span.end; ++task.index) {
      const Resume::Note& note = resume.note(task);
      if (note.row == kNone || graph.progress(task) > Progress::ready) continue;
      const std::uint32_t last = step->tasks[note.row].last;
      if (last == kNone) continue;

      unfinished.clear();
      for (std::uint32_t i = last; i != kNone; i = history.attempts[i].previous) {
        const AttemptRow& attempt = history.attempts[i];
        if (attempt.ending == Ending::done ||
            !resume.staleness().has_same_definition(graph.catalog(), task, attempt)) {
          break;
        }
        unfinished.push_back(&attempt);
      }
      Past past;
      for (auto attempt = unfinished.rbegin(); attempt != unfinished.rend(); ++attempt) {
        extend_past(past, model, task.step, graph.catalog().needs(task), observed(history, **attempt, {}),
                    (*attempt)->gpu_budget);
      }
      // What it saved was made from other results, or is not wanted.
      if (note.forced || graph.footing(task) != Footing::firm ||
          graph.parents(task) != history.attempts[last].fingerprint.parents) {
        past.interrupted = false;
        past.spent = {};
      }
      const bool matters = past.interrupted || past.least_memory > Bytes{} || past.least_gpu_memory > Bytes{};
      scheduler.recall(task, history.attempts[last].number, matters ? std::optional(past) : std::nullopt);
    }
  }
}

}  // namespace packrun
