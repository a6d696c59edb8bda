#include <fmt/core.h>

#include <filesystem>

#include "packrun/base/files.h"
#include "packrun/base/ranges.h"
#include "packrun/base/text.h"
#include "packrun/resume/dry_run.h"

namespace packrun::resume {

void refuse_other_study(const workflow::Workflow& workflow, const store::History& history,
                        const std::string& state_folder, const Selection& selection) {
  const store::RunHistory* last = history.latest_run();
  if (last == nullptr || contains(selection.keep, "")) return;
  const record::RunStarted& then = last->started;
  const std::string old_folder = parent_folder(then.workflow_file);
  std::error_code ignored;
  if (!std::filesystem::exists(then.workflow_file, ignored) ||
      std::filesystem::equivalent(old_folder, workflow.folder, ignored))
    return;

  // Format 1 does not say where the state folder was, so only its place within the other study tells.
  const std::string state = normal_path(state_folder);
  const bool is_same_state = then.format > 1
                                 ? std::filesystem::equivalent(then.state_folder, state_folder, ignored)
                                 : path_beneath(normal_path(old_folder), state) &&
                                       !path_beneath(normal_path(workflow.folder), state);
  if (!is_same_state) return;
  throw UserError(
      {{.file = workflow.file,
        .problem = fmt::format("the state folder {} holds the results of another study, {}", printable(state),
                               printable(then.workflow_file)),
        .fix = "give this one its own folder with --state. If it is a copy that replaces the other, with "
               "all its outputs, add --keep once"}});
}

}  // namespace packrun::resume
