#include <algorithm>

#include "cli/selecting.h"
#include "packrun/base/log.h"
#include "packrun/base/text.h"
#include "packrun/cli/common.h"
#include "packrun/runtime/master.h"
#include "packrun/store/state_folder.h"

namespace packrun::cli {
namespace {

submit::JobRole role_of(const Arguments& arguments) {
  return {arguments.value("--job").value_or(""), arguments.value("--submission").value_or(""),
          arguments.has("--resubmit")};
}

std::optional<std::string> text_as_submitted(const Arguments& arguments) {
  return submit::submitted_text(state_folder(arguments), role_of(arguments), current_environment());
}

/// The keys of `[job]` that matter inside a job, as its shape and the flags override them.
JobSettings settings_in_job(const workflow::Workflow& workflow, const Arguments& arguments) {
  JobSettings settings = workflow.job;
  for (const workflow::NamedJob& job : workflow.jobs) {
    if (job.name != arguments.value("--job")) continue;
    for (const auto& [key, setting] : job.settings) settings[key] = setting;
  }
  for (const std::string key : {"launcher", "interface", "scratch_dir"}) {
    std::string flag = "--" + key;
    std::replace(flag.begin(), flag.end(), '_', '-');
    if (const auto value = arguments.value(flag)) settings[key] = {{*value}, flag};
  }
  return settings;
}

JobSettings check_before_launch(const Arguments& arguments) {
  Diagnostics printed_by_the_master;
  const workflow::LoadOptions options{overrides(arguments), current_environment(),
                                      text_as_submitted(arguments)};
  return settings_in_job(
      workflow::load_workflow(arguments.value("WF").value_or(""), options, printed_by_the_master), arguments);
}

void fold_after_kill(const std::string& folder) {
  try {
    store::compact_checkpoint(*store::real_disk(folder));
  } catch (const SaveError& error) {
    log::warning(std::string("checkpoint.h5 is behind the journal: ") + error.what());
  }
}

ExitStatus run_workflow(const Arguments& arguments) {
  runtime::RunOptions options{.state_folder = state_folder(arguments),
                              .arguments = shell_quote(arguments.value("WF").value_or("")),
                              .version = PACKRUN_VERSION,
                              .selection = selection(arguments),
                              .overrides = overrides(arguments),
                              .role = role_of(arguments),
                              .time = duration_value(arguments, "--time"),
                              .started = monotonic_now()};
  if (const auto state = arguments.value("--state")) options.arguments += " --state " + shell_quote(*state);
  const runtime::WorldOptions world_options{.arguments = arguments.all,
                                            .stated = stated_capacity(arguments),
                                            .before_launch = [&] { return check_before_launch(arguments); },
                                            .after_killed = [&] { fold_after_kill(options.state_folder); }};
  return runtime::with_world(world_options, [&](runtime::World& world) {
    const workflow::Workflow workflow = load(arguments, text_as_submitted(arguments));
    options.scratch_dir = join(settings_in_job(workflow, arguments)["scratch_dir"].values, "");
    return runtime::run_master(world, workflow, options);
  });
}

Command describe_run() {
  Command command{.name = "run",
                  .summary = "Run or resume a workflow on every node of this job",
                  .positionals = {workflow_argument()},
                  .options = selection_options(),
                  .run = run_workflow};
  const std::vector<Option> capacity = capacity_options();
  std::vector<Option>& options = command.options;
  options.insert(options.end(), {set_option(), state_option()});
  options.insert(options.end(), capacity.begin(), capacity.end());
  constexpr auto kValue = Option::Kind::value;
  options.insert(options.end(),
                 {{"--time", "Stop and save within this long", kValue, "DURATION"},
                  {"--resubmit", "Submit this job's script again until the work is done"},
                  {"--job", "Run only the steps of this job shape", kValue, "NAME"},
                  {"--launcher", "The MPI launch line, in place of the detected one", kValue, "LINE"},
                  {"--interface", "The network interface for MPI", kValue, "NAME"},
                  {"--scratch-dir", "Where the tasks' scratch folders are made", kValue, "DIR"},
                  {"--submission", "Written by `submit` and `scale` into their scripts", kValue, "ID"}});
  return command;
}

const Registration kRun(describe_run);

}  // namespace
}  // namespace packrun::cli
