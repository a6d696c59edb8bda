#include "cli/common/job_options.h"

namespace packrun::cli {
namespace {

const Registration kSubmit([] {
  return Command{.name = "submit",
                 .summary = "Submit a job, and go on from job to job until the work is done",
                 .positionals = {workflow_argument()},
                 .options = job_options(),
                 .run = [](const Arguments& arguments) {
                   return submit::submit_workflow(submit_options(arguments), standard_streams());
                 }};
});

}  // namespace
}  // namespace packrun::cli
