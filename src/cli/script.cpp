#include "cli/common/job_options.h"

namespace packrun::cli {
namespace {

const Registration kScript([] {
  return Command{.name = "script",
                 .summary = "Print the job script, and where each value came from",
                 .positionals = {workflow_argument()},
                 .options = job_options(),
                 .run = [](const Arguments& arguments) {
                   submit::print_job_script(submit_options(arguments), standard_streams());
                   return ExitStatus::ok;
                 }};
});

}  // namespace
}  // namespace packrun::cli
