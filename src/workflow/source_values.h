#pragma once

#include <string>
#include <string_view>

#include "packrun/workflow/workflow.h"

namespace packrun::workflow {

/// Expands a source's values over `[env]` and the variables of its parent item. All of these throw
/// UserError for an unset name.
class SourceValues {
 public:
  SourceValues(const Workflow& workflow, const Variables& parent) : workflow_(workflow), parent_(parent) {}

  std::string text(std::string_view written) const;
  /// Absolute.
  std::string path(std::string_view written) const;
  /// Values stay text in a pattern, unless the wildcards could only have come from `[env]`.
  std::string pattern(std::string_view written) const;

 private:
  std::string checked(Expanded expanded) const;

  const Workflow& workflow_;
  const Variables& parent_;
};

}  // namespace packrun::workflow
