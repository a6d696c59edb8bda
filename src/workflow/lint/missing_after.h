#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "workflow/parse/parse.h"

namespace packrun::workflow {

/// Finds steps that use another step's outputs and do not wait for it. It compares paths as they are written,
/// before any variable is expanded.
class MissingAfter {
 public:
  explicit MissingAfter(const Workflow& workflow);

  void warn(StepId id, const TableReader& entries) const;
  /// Whether another step makes this input for the step.
  bool is_made_for(StepId id, const std::string& input) const { return !outputs_for(id, input).empty(); }

 private:
  struct Output {
    std::string_view path;
    StepId writer{};
  };

  /// Those that the path is, or lies in.
  std::vector<Output> outputs_at(const std::string& path) const;
  std::vector<Output> outputs_starting(const std::string& start) const;
  std::vector<Output> outputs_named_by(const std::string& word) const;
  std::vector<Output> outputs_for(StepId id, const std::string& input) const;
  bool waits_for(StepId step, StepId other) const;
  bool are_in_order(StepId one, StepId other) const { return waits_for(one, other) || waits_for(other, one); }
  void warn_of_temp(StepId id, const TableReader& entries) const;

  const Workflow& workflow_;
  std::map<std::string, StepId> writers_;  // The first, where there are several.
  std::vector<StepId> with_temp_;
};

}  // namespace packrun::workflow
