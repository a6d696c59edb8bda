#include <unistd.h>

#include "cli/common/job_options.h"

namespace packrun::cli {
namespace {

const Registration kCancel([] {
  return Command{
      .name = "cancel",
      .summary = "Stop all of a workflow's jobs, running and queued",
      .positionals = {workflow_argument()},
      .options = {state_option()},
      .run = [](const Arguments& arguments) {
        const std::string file = arguments.text("WF");
        const std::string state = state_folder(arguments);
        // A misspelt name must not pass for a workflow that has no jobs.
        if (access(state.c_str(), F_OK) != 0 && access(file.c_str(), F_OK) != 0) {
          throw UserError(
              {{.file = file, .problem = "there is no such workflow, and no state folder " + state}});
        }
        return submit::cancel_workflow(state, current_environment(), standard_streams());
      }};
});

}  // namespace
}  // namespace packrun::cli
