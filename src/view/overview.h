#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "packrun/base/json_writer.h"
#include "packrun/view/snapshot.h"
#include "view/failures.h"

namespace packrun::view {

/// Of the whole workflow, or of one run.
enum class Phase { not_started, queued, starting, running, stopped, failed, done };
std::string_view name_of(Phase phase);

struct StepProgress {
  std::string name;
  Counts counts;
  std::optional<record::PendingStep> wait;
};

/// A run, or a job in which none has started yet.
struct JobProgress {
  std::string job;  ///< Empty for a run outside any job.
  std::string shape;
  Phase phase = Phase::queued;
  std::string reason;  ///< Why it waits or stopped.
  const store::RunHistory* run = nullptr;
  Duration elapsed{};
  std::optional<Duration> time_left;

  bool is_over() const { return phase >= Phase::stopped; }
};

/// A node of a live run.
struct NodeProgress {
  const protocol::NodeInfo* info = nullptr;
  std::string job;
  record::NodeLoad load;
  std::optional<std::string> left;  ///< Why it was lost or set aside.
};

struct Suggestion {
  std::string command;
  std::string purpose;
};

/// What `status` says, in any form.
struct Overview {
  std::string name;
  Phase phase = Phase::not_started;
  Counts counts;
  std::optional<Duration> eta;
  std::vector<StepProgress> steps;
  std::vector<JobProgress> jobs;  ///< Oldest first.
  std::vector<NodeProgress> nodes;
  std::vector<FailureGroup> failures;
  std::vector<Suggestion> next;
};

Overview overview_of(const Snapshot& snapshot);
/// What a live run last said that the step's ready tasks wait for.
std::optional<record::PendingStep> wait_of(const Snapshot& snapshot, std::string_view step);
/// To follow "waits for": `memory`, `a GPU`.
std::string_view describe(graph::PendingReason wait);

/// The fields of `status --json`, into an open object.
void write_overview(JsonWriter& json, const Snapshot& snapshot, const Overview& overview);

}  // namespace packrun::view
