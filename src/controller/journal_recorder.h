#pragma once

#include <string>
#include <vector>

#include "packrun/resume/resume_planner.h"
#include "packrun/scheduler/scheduler.h"
#include "packrun/store/journal.h"

namespace packrun::controller {

/// Puts what a run decides and sees into its journal.
class JournalRecorder {
 public:
  JournalRecorder(store::JournalWriter& journal, const graph::TaskGraph& graph,
                  const std::vector<protocol::NodeInfo>& nodes);

  /// The state of every task that differs from its record, and the tasks that are gone.
  void write_opening(resume::ResumePlanner& resume, store::Generation generation);
  /// The state of every task that a reading brought.
  void write_listing(resume::ResumePlanner& resume, const std::vector<graph::TaskRange>& spans,
                     store::Generation generation);
  void write_began(const scheduler::Attempt& attempt);
  void write_ended(const scheduler::Attempt& attempt);
  void mark(const std::vector<TaskId>& tasks, store::TaskState state, std::string_view reason,
            store::Generation generation);

 private:
  record::AttemptStart launch_of(const scheduler::Attempt& attempt) const;
  void write_states(resume::ResumePlanner& resume, const graph::TaskRange& span, store::Generation generation,
                    bool changes_only);

  store::JournalWriter* journal_;
  const graph::TaskGraph* graph_;
  const std::vector<protocol::NodeInfo>* nodes_;
  std::vector<store::StepRecord> steps_;
};

}  // namespace packrun::controller
