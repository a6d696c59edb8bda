#pragma once

#include <string>
#include <vector>

#include "packrun/schedule/scheduler.h"
#include "packrun/state/journal.h"
#include "resume.h"

namespace packrun {

/// Puts what a run decides and sees into its journal.
class Scribe {
 public:
  Scribe(JournalWriter& journal, const Graph& graph, const std::vector<NodeInfo>& nodes);

  /// The state of every task that differs from its record, and the tasks that are gone.
  void write_opening(Resume& resume, Generation generation);
  /// The state of every task that a reading brought.
  void write_listing(Resume& resume, const std::vector<Span>& spans, Generation generation);
  void write_began(const Attempt& attempt);
  void write_ended(const Attempt& attempt);
  void mark(const std::vector<TaskId>& tasks, TaskState state, std::string_view reason,
            Generation generation);

 private:
  record::Launch launch_of(const Attempt& attempt) const;
  void write_states(Resume& resume, const Span& span, Generation generation, bool changes_only);

  JournalWriter* journal_;
  const Graph* graph_;
  const std::vector<NodeInfo>* nodes_;
  std::vector<StepRecord> steps_;
};

}  // namespace packrun
