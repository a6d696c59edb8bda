#include "cli/selecting.h"

#include <algorithm>

namespace packrun::cli {

std::vector<Option> selection_options() {
  return {
      {"--only", "Run just the matching tasks, and what they wait for", Option::Kind::repeated, "PATTERN"},
      {"--rerun", "Run the matching tasks again", Option::Kind::repeated, "PATTERN"},
      {"--keep", "Accept stale tasks as done: all, or the matching ones", Option::Kind::optional_value,
       "[PATTERN]"}};
}

resume::Selection selection(const Arguments& arguments) {
  // An unset variable in a job script must not come to mean every task.
  for (const std::string flag : {"--only", "--rerun"}) {
    const std::vector<std::string> patterns = arguments.values(flag);
    if (std::count(patterns.begin(), patterns.end(), "") > 0) {
      throw UserError(flag + " has an empty pattern", "name a step or a task, or write '*' for all");
    }
  }
  return {arguments.values("--only"), arguments.values("--rerun"), arguments.values("--keep")};
}

}  // namespace packrun::cli
