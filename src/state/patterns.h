#pragma once

#include <string>
#include <vector>

#include "packrun/base/error.h"
#include "packrun/schedule/catalog.h"

namespace packrun {

/// The PATTERNs given to one flag. An empty one matches every task.
class Patterns {
 public:
  Patterns(std::string flag, std::vector<std::string> patterns);

  bool empty() const { return patterns_.empty(); }
  bool match(const Catalog& catalog, TaskId task);
  /// Whether a task that this reading brings could match.
  bool may_match_after(const Catalog& catalog, TaskId reading);
  /// Adds an error for each that has matched nothing.
  void report_unused(const Catalog& catalog, Diagnostics& problems) const;

 private:
  std::string flag_;
  std::vector<std::string> patterns_;
  std::vector<bool> used_;
};

}  // namespace packrun
