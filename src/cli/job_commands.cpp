// `script`, `submit`, `scale` and `cancel`, which share most of their options.

#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "cli/selecting.h"
#include "packrun/base/files.h"
#include "packrun/cli/common.h"
#include "packrun/submit/submit.h"

namespace packrun::cli {
namespace {

std::string flag_for(std::string key) {
  std::replace(key.begin(), key.end(), '_', '-');
  return "--" + key;
}

std::vector<Option> job_options(std::vector<Option> options = {}) {
  options.push_back(
      {"--job", "Only this shape: the NAME of [jobs.NAME], or default", Option::Kind::value, "NAME"});
  options.push_back(
      {"--site", "A file with a [job] table, which beats the workflow's", Option::Kind::value, "FILE"});
  for (const submit::JobKey& key : submit::job_keys()) {
    options.push_back({flag_for(key.name), key.help, key.list ? Option::Kind::repeated : Option::Kind::value,
                       key.value_name});
  }
  for (Option& option : selection_options()) options.push_back(std::move(option));
  options.insert(options.end(), {set_option(), state_option()});
  return options;
}

submit::SubmitOptions job_order(const Arguments& arguments) {
  submit::SubmitOptions order{.file = arguments.value("WF").value_or(""),
                              .state_folder = state_folder(arguments),
                              .state_is_stated = arguments.has("--state"),
                              .overrides = overrides(arguments),
                              .selection = selection(arguments),
                              .shape = arguments.value("--job").value_or(""),
                              .environment = current_environment(),
                              .program = own_executable()};
  for (const submit::JobKey& key : submit::job_keys()) {
    const std::string flag = flag_for(key.name);
    if (arguments.has(flag)) order.flags[key.name] = {arguments.values(flag), flag};
  }
  if (const auto site = arguments.value("--site")) order.site = workflow::load_site(*site);
  return order;
}

submit::Streams standard_streams() { return {std::cout << std::unitbuf, std::cerr}; }

submit::scaling::Totals totals_from(const Arguments& arguments, const std::string& prefix) {
  return {.jobs = count_value(arguments, prefix + "jobs", 0),
          .cores = count_value(arguments, prefix + "cores", 0),
          .memory = size_value(arguments, prefix + "memory"),
          .gpus = count_value(arguments, prefix + "gpus", 0)};
}

std::vector<Option> size_options() {
  std::vector<Option> options;
  const auto add = [&](const std::string& prefix, const std::string& help) {
    options.push_back({prefix + "jobs", help + " this many jobs", Option::Kind::value, "N"});
    options.push_back({prefix + "cores", help + " this many CPUs in all", Option::Kind::value, "N"});
    options.push_back({prefix + "memory", help + " this much memory in all", Option::Kind::value, "SIZE"});
    options.push_back({prefix + "gpus", help + " this many GPUs in all", Option::Kind::value, "N"});
  };
  add("--", "Have");
  options.push_back({"--adapt", "Let the running jobs add others as the work needs"});
  add("--min-", "With --adapt: at least");
  add("--max-", "With --adapt: at most");
  return options;
}

Command describe_script() {
  return {.name = "script",
          .summary = "Print the job script, and where each value came from",
          .positionals = {workflow_argument()},
          .options = job_options(),
          .run = [](const Arguments& arguments) {
            submit::print_job_script(job_order(arguments), standard_streams());
            return ExitStatus::ok;
          }};
}

Command describe_submit() {
  return {.name = "submit",
          .summary = "Submit a job, and go on from job to job until the work is done",
          .positionals = {workflow_argument()},
          .options = job_options(),
          .run = [](const Arguments& arguments) {
            return submit::submit_workflow(job_order(arguments), standard_streams());
          }};
}

Command describe_scale() {
  return {.name = "scale",
          .summary = "Set how many jobs work on a workflow at once",
          .positionals = {workflow_argument()},
          .options = job_options(size_options()),
          .run = [](const Arguments& arguments) {
            const submit::ScaleTarget target{.fixed = totals_from(arguments, "--"),
                                             .adapt = arguments.has("--adapt"),
                                             .least = totals_from(arguments, "--min-"),
                                             .most = totals_from(arguments, "--max-")};
            return submit::scale_workflow(job_order(arguments), target, standard_streams());
          }};
}

Command describe_cancel() {
  return {.name = "cancel",
          .summary = "Stop all of a workflow's jobs, running and queued",
          .positionals = {workflow_argument()},
          .options = {state_option()},
          .run = [](const Arguments& arguments) {
            const std::string file = arguments.value("WF").value_or("");
            const std::string state = state_folder(arguments);
            // A misspelt name must not pass for a workflow that has no jobs.
            if (access(state.c_str(), F_OK) != 0 && access(file.c_str(), F_OK) != 0) {
              throw UserError(
                  {{.file = file, .problem = "there is no such workflow, and no state folder " + state}});
            }
            return submit::cancel_workflow(state, current_environment(), standard_streams());
          }};
}

const Registration kScript(describe_script);
const Registration kSubmit(describe_submit);
const Registration kScale(describe_scale);
const Registration kCancel(describe_cancel);

}  // namespace
}  // namespace packrun::cli
