#pragma once

#include <string>
#include <vector>

#include "packrun/graph/task_catalog.h"
#include "packrun/store/records.h"

// What the workflow says now, in the terms in which the state folder remembers it.
namespace packrun::resume {

/// By StepId, expansions included.
std::vector<store::StepRecord> step_records(const graph::TaskCatalog& catalog);
/// A hash of the task's item variables that are in `covered`, and of those that an expansion brought.
Hash hash_variables(const graph::TaskCatalog& catalog, TaskId task, const std::vector<std::string>& covered);
/// A hash that is the same for two runs exactly if they may share the work.
Hash workflow_digest(const workflow::Workflow& workflow);

/// Makes the items' paths beneath the workflow's folder relative, so that the folder can move. placed_items()
/// does the reverse.
std::vector<workflow::Item> portable_items(const workflow::Workflow& workflow, SetId set,
                                           std::vector<workflow::Item> items);
std::vector<workflow::Item> placed_items(const workflow::Workflow& workflow, SetId set,
                                         std::vector<workflow::Item> items);

struct TaskFiles {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  bool knows_inputs = true;  ///< False if an input needs a name that only its node has.
};

/// Works out tasks' paths as a node would. An output that needs a name that only its node has is left out.
class FileFinder {
 public:
  /// `environment` is what `setup` left.
  FileFinder(const workflow::Workflow& workflow, Environment environment);

  const Environment& environment() const { return environment_; }
  TaskFiles files_of(const graph::TaskCatalog& catalog, TaskId task) const;

 private:
  Environment environment_;
};

}  // namespace packrun::resume
