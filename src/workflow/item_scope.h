#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "packrun/workflow/workflow.h"

namespace packrun::workflow {

/// The item variables that tasks on some sets have.
class ItemScope {
 public:
  ItemScope(const Workflow& workflow, const std::vector<SetId>& sets);

  /// Which of the sets given has this variable, itself or from a set above it. A table that is not read
  /// yet may have any column.
  std::optional<SetId> provider(std::string_view variable) const;
  /// The variables that are known for certain.
  std::vector<std::string> names() const;

 private:
  std::map<std::string, SetId, std::less<>> known_;
  std::map<std::string, SetId, std::less<>> prefixes_;
};

/// `set` and those above it through `per`, nearest first.
std::vector<SetId> lineage(const Workflow& workflow, SetId set);

}  // namespace packrun::workflow
