#include "packrun/view/status.h"
#include "view/overview.h"

namespace packrun::view {
namespace {

void write_counts(JsonWriter& json, const Counts& counts) {
  json.key("counts").begin_object().field("done", counts.done).field("failed", counts.failed);
  json.field("running", counts.running).field("pending", counts.pending).field("blocked", counts.blocked);
  json.end_object().field("total", counts.total());
}

void write_step(JsonWriter& json, const StepProgress& step) {
  write_counts(json.field("step", step.name), step.counts);
  json.field("waits_for", step.wait ? std::optional(name_of(step.wait->reason)) : std::nullopt);
  json.field("waiting", step.wait ? std::optional("waits for " + std::string(describe(step.wait->reason)))
                                  : std::nullopt);
}

void write_job(JsonWriter& json, const JobProgress& job) {
  json.field("job", job.job.empty() ? std::nullopt : std::optional(job.job)).field("shape", job.shape);
  json.field("state", name_of(job.phase)).field("reason", job.reason);
  json.field("started", job.run != nullptr ? std::optional(job.run->started.at) : std::nullopt);
  json.field("seconds", job.elapsed).field("seconds_left", job.time_left).key("nodes").begin_array();
  if (job.run != nullptr) {
    for (const auto& node : job.run->nodes) json.value(node.name);
  }
  json.end_array();
}

void write_node(JsonWriter& json, const NodeProgress& node) {
  const Resources& reserved = node.load.reserved;
  json.field("node", node.info->name).field("job", node.job.empty() ? std::nullopt : std::optional(node.job));
  json.field("cpus", node.info->cpus)
      .field("cpus_reserved", reserved.cpus)
      .field("cpus_used", node.load.busy_cpus);
  json.field("memory", node.info->memory_limit).field("memory_reserved", reserved.memory);
  json.field("memory_used", node.load.used);
  json.field("gpus", node.info->devices.size())
      .field("gpus_reserved", reserved.gpus)
      .field("left", node.left);
}

void write_failure(JsonWriter& json, const FailureGroup& group) {
  const TaskView& first = group.examples.front();
  json.field("step", first.step->name).field("reason", first.reason).field("count", group.count);
  json.key("tasks").begin_array();
  for (const auto& task : group.examples) json.value(task.name());
  json.end_array().field("log", group.log);
}

template <class Entry>
void write_list(JsonWriter& json, std::string_view name, const std::vector<Entry>& entries,
                void (*write)(JsonWriter&, const Entry&)) {
  json.key(name).begin_array();
  for (const auto& entry : entries) {
    write(json.begin_object(), entry);
    json.end_object();
  }
  json.end_array();
}

}  // namespace

void write_overview(JsonWriter& json, const Snapshot& snapshot, const Overview& overview) {
  json.field("name", overview.name).field("state", name_of(overview.phase));
  write_counts(json, overview.counts);
  json.field("eta_seconds", overview.eta);
  write_list(json, "steps", overview.steps, write_step);
  write_list(json, "jobs", overview.jobs, write_job);
  write_list(json, "nodes", overview.nodes, write_node);
  write_list(json, "failures", overview.failures, write_failure);
  json.key("next").begin_array();
  for (const auto& suggestion : overview.next) json.value(suggestion.command);
  json.end_array().field("notes", snapshot.queue.notes).key("damage").begin_array();
  for (const auto& damage : snapshot.history.damage) json.value(to_string(damage));
  json.end_array();
}

std::string status_json(const Snapshot& snapshot) {
  JsonWriter json;
  write_overview(json.begin_object(), snapshot, overview_of(snapshot));
  return json.end_object().take() + '\n';
}

}  // namespace packrun::view
