#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "node/crew.h"
#include "packrun/node/capacity.h"

namespace packrun::node {

/// What must happen on a node before tasks can start: clearing leftovers, and each `setup` once.
class Preparation {
 public:
  /// `progressed` is called when something that tasks wait for has ended.
  Preparation(order::Prepare order, const Capacity& capacity, const Environment& environment, Crew& crew,
              std::vector<protocol::Report>& reports, std::function<void()> progressed);

  const protocol::StepCommand& step(StepId id) const { return order_.steps.at(index_of(id)); }
  /// Whether the step's tasks need wait no longer. The first call starts its `setup`.
  bool settled(StepId id);
  /// Why the tasks of a settled step cannot run, or nothing.
  const std::string& failure(StepId id) const;
  Assign assignment(StepId id) const;

  void clear_runs(const std::vector<RunId>& runs);
  /// For when their keeper could not.
  void clear_scratch(const std::vector<protocol::AttemptId>& attempts);

 private:
  struct StepState {
    bool begun = false;
    bool settled = false;
    std::optional<Heritage> heritage;  ///< If it has a `setup`.
    std::string failure;
  };

  void set_up(const RunSetup& setup, std::function<void(const SetUp&)> then);
  void sweep(const Sweep& what, std::function<void()> then);
  void adopt(const SetUp& result);
  /// These two return what went wrong, or nothing.
  std::string expand_workflow_env();
  std::string choose_scratch_base();
  std::vector<std::string> marks_of(const std::vector<RunId>& runs) const;
  std::string scratch_of_run(const std::string& run) const;

  order::Prepare order_;
  std::vector<int> cpus_;
  Crew& crew_;
  std::vector<protocol::Report>& reports_;
  std::function<void()> progressed_;
  Site site_;
  Heritage heritage_;
  std::optional<std::string> outer_run_;  // Set if this run was started by a task of another.
  Variables task_env_;                    // The values of `[env]` that differ from task to task.
  std::string scratch_base_;
  bool set_up_ = false;
  std::string failure_;
  int sweeps_ = 0;
  std::vector<StepState> steps_;
};

}  // namespace packrun::node
