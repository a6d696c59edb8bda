#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "packrun/resume/definition.h"
#include "packrun/resume/rerun_reason.h"
#include "packrun/store/history.h"

namespace packrun::resume {

/// A task's last attempt, which succeeded, as `--keep` may have amended it.
struct SavedResult {
  std::uint32_t run = 0;  ///< The run whose definition of the step it had.
  std::uint32_t number = 0;
  store::TaskFingerprint fingerprint;
  Hash stamp = 0;
};

std::optional<SavedResult> saved_result(const store::History& history, const store::StepHistory& step,
                                        std::uint32_t row);

/// Compares what a result was made from with the workflow and the files as they are now. It does not look at
/// the task's parents, which TaskGraph compares.
class Staleness {
 public:
  struct Finding {
    RerunReason reason;  ///< Its text lives as long as this object.
    bool output_missing = false;
  };

  Staleness(const store::History& history, const FileFinder& files) : history_(&history), files_(&files) {}

  /// Parents must be examined before their dependents.
  Finding examine(const graph::TaskCatalog& catalog, TaskId task, const SavedResult& result);
  /// Whether an attempt had the text and the item variables that the task has now.
  bool has_same_definition(const graph::TaskCatalog& catalog, TaskId task, const store::AttemptRow& attempt);
  /// The fingerprint that `--keep` records. With `waive_outputs`, the outputs are never looked for again.
  store::TaskFingerprint accept(const graph::TaskCatalog& catalog, TaskId task,
                                const std::vector<std::string>& covered, bool waive_outputs) const;

 private:
  struct Comparison {
    std::string change;
    const store::StepRecord* then = nullptr;
  };

  const Comparison& compare_text(const graph::TaskCatalog& catalog, StepId step, std::uint32_t run);
  bool inputs_changed(const TaskFiles& files, const InputFingerprint& then) const;

  const store::History* history_;
  const FileFinder* files_;
  std::map<std::pair<StepId, std::uint32_t>, Comparison> comparisons_;
  std::set<std::string, std::less<>> missing_outputs_;
};

}  // namespace packrun::resume
