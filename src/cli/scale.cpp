#include "cli/common/job_options.h"

namespace packrun::cli {
namespace {

submit::scaling::ScaleTotals totals_from(const Arguments& arguments, const std::string& prefix) {
  return {.jobs = count_value(arguments, prefix + "jobs", 0),
          .cores = count_value(arguments, prefix + "cores", 0),
          .memory = size_value(arguments, prefix + "memory"),
          .gpus = count_value(arguments, prefix + "gpus", 0)};
}

std::vector<Option> size_options() {
  std::vector<Option> options;
  const auto add = [&](const std::string& prefix, const std::string& help) {
    options.push_back({prefix + "jobs", help + " this many jobs", "N"});
    options.push_back({prefix + "cores", help + " this many CPUs in all", "N"});
    options.push_back({prefix + "memory", help + " this much memory in all", "SIZE"});
    options.push_back({prefix + "gpus", help + " this many GPUs in all", "N"});
  };
  add("--", "Have");
  options.push_back({"--adapt", "Let the running jobs add others as the work needs"});
  add("--min-", "With --adapt: at least");
  add("--max-", "With --adapt: at most");
  return options;
}

const Registration kScale([] {
  return Command{.name = "scale",
                 .summary = "Set how many jobs work on a workflow at once",
                 .positionals = {workflow_argument()},
                 .options = concat({size_options(), job_options()}),
                 .run = [](const Arguments& arguments) {
                   const submit::ScaleTarget target{.fixed = totals_from(arguments, "--"),
                                                    .adapt = arguments.has("--adapt"),
                                                    .least = totals_from(arguments, "--min-"),
                                                    .most = totals_from(arguments, "--max-")};
                   return submit::scale_workflow(submit_options(arguments), target, standard_streams());
                 }};
});

}  // namespace
}  // namespace packrun::cli
