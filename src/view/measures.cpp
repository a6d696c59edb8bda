#include "view/measures.h"

#include "packrun/base/text.h"

namespace packrun::view {

Measures measures_of(const Snapshot& snapshot, const store::AttemptRow* attempt) {
  if (attempt == nullptr) return {};
  const store::History& history = snapshot.history;
  Measures measures{.number = attempt->number,
                    .node = node_name(history, *attempt),
                    .budget = attempt->budget,
                    .elapsed = elapsed_of(snapshot, *attempt),
                    .cpus = attempt->cpus,
                    .began = attempt->began};
  if (attempt->gpus != store::TextId{}) measures.gpus = split(history.text(attempt->gpus), ',');
  if (attempt->ending != protocol::Ending::none && attempt->ending != protocol::Ending::lost) {
    measures.peak = attempt->peak;
    measures.cpu_time = attempt->cpu_time;
  }
  if (attempt->exit_code >= 0) measures.exit_code = attempt->exit_code;
  if (attempt->gpu_budget > Bytes{}) measures.gpu_budget = attempt->gpu_budget;
  if (attempt->gpu_peak > Bytes{}) measures.gpu_peak = attempt->gpu_peak;
  if (const auto& job = history.runs[attempt->run].started.owner.job; !job.empty()) measures.job = job;
  return measures;
}

void write_measures(JsonWriter& json, const Measures& measures) {
  json.field("node", measures.node).field("gpus", measures.gpus);
  json.field("memory_budget", measures.budget).field("peak_memory", measures.peak);
  json.field("seconds", measures.elapsed).field("exit_code", measures.exit_code);
  json.field("cpus", measures.cpus).field("cpu_seconds", measures.cpu_time);
  json.field("gpu_memory_budget", measures.gpu_budget).field("peak_gpu_memory", measures.gpu_peak);
  json.field("started", measures.began).field("job", measures.job);
}

void write_task_fields(JsonWriter& json, const Snapshot& snapshot, const TaskView& task) {
  const Measures measures = measures_of(snapshot, task.last);
  json.field("task", task.name()).field("step", task.step->name).field("item", task.item);
  json.field("state", name_of(task.state)).field("attempts", measures.number);
  write_measures(json, measures);
  json.field("reason", task.reason);
}

}  // namespace packrun::view
