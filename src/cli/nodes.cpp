#include "packrun/view/nodes.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "cli/viewing.h"
#include "packrun/base/text.h"
#include "packrun/batch/batch_system.h"
#include "packrun/batch/launch.h"
#include "packrun/cli/common.h"
#include "packrun/runtime/errand.h"
#include "packrun/runtime/world.h"

namespace packrun::cli {
namespace {

void print_nodes(const Arguments& arguments, const std::vector<view::JobNode>& nodes) {
  if (arguments.has("--json")) return print_result(view::nodes_json(nodes));
  if (nodes.empty()) return;
  print_result(render(view::node_lines(nodes), detect_terminal(STDOUT_FILENO, current_environment())));
}

ExitStatus run_errand(const Arguments& arguments, runtime::World& world) {
  runtime::NodeCommand errand{.words = arguments.after_dashes,
                              .folder = std::filesystem::current_path().string()};
  if (arguments.has("WF")) {
    const workflow::Workflow workflow = load(arguments);
    errand = {errand.words, workflow.folder, workflow.setup, workflow.env};
  }
  const auto answers = runtime::run_on_each_node(world, errand);
  if (arguments.has("--json")) print_result(view::answers_json(answers));
  ExitStatus status = ExitStatus::ok;
  for (const view::NodeAnswer& answer : answers) {
    if (!arguments.has("--json")) print_result(view::labelled_output(answer));
    if (answer.problem.empty()) continue;
    fmt::print(stderr, "{}: {}\n", printable(answer.node), answer.problem);
    status = ExitStatus::failed;
  }
  return status;
}

JobSettings nodes_launch_settings(const Arguments& arguments) {
  JobSettings settings = arguments.has("WF") ? load(arguments).job : JobSettings{};
  for (const std::string key : {"launcher", "interface"}) {
    if (const auto value = arguments.value("--" + key)) settings[key] = {{*value}, "--" + key};
  }
  return settings;
}

ExitStatus visit_nodes(const Arguments& arguments) {
  const runtime::WorldOptions options{.arguments = arguments.all,
                                      .stated = stated_capacity(arguments),
                                      .before_launch = [&] { return nodes_launch_settings(arguments); },
                                      .beside_a_run = true};
  return runtime::with_world(options, [&](runtime::World& world) {
    if (!arguments.after_dashes.empty()) return run_errand(arguments, world);
    std::vector<view::JobNode> nodes;
    for (const protocol::NodeInfo& info : world.nodes())
      nodes.push_back({world.allocation() ? world.allocation()->job : "", info});
    print_nodes(arguments, nodes);
    return ExitStatus::ok;
  });
}

/// Slurm lets a job's owner start steps in it from anywhere, as the shell of `salloc` does.
ExitStatus visit_live_jobs(const Arguments& arguments, const view::Snapshot& snapshot) {
  std::set<std::string> jobs;
  for (std::size_t run = 0; run < snapshot.live.size(); ++run) {
    const store::RunOwner& owner = snapshot.history.runs[run].started.owner;
    if (!snapshot.live[run]) continue;
    if (owner.scheduler != "slurm") {
      throw UserError("only a Slurm job takes commands from outside",
                      fmt::format("use ssh; `{}` lists the nodes", snapshot.command("nodes")));
    }
    jobs.insert(owner.job);
  }
  ExitStatus worst = jobs.empty() ? ExitStatus::failed : ExitStatus::ok;
  for (const std::string& job : jobs) {
    ::setenv("SLURM_JOB_ID", job.c_str(), 1);
    worst = std::max(worst, visit_nodes(arguments));
    if (worst == ExitStatus::stopped_early) break;
  }
  return worst;
}

ExitStatus show_nodes(const Arguments& arguments) {
  if (arguments.after_dashes.empty() && arguments.all.back() == "--") {
    throw UserError("there is no command after --", "add one, as in `packrun nodes -- df -h /tmp`");
  }
  const Environment environment = current_environment();
  if (!arguments.has("WF") || batch::enclosing_job(environment) || batch::detect_launcher(environment)) {
    return visit_nodes(arguments);
  }
  view::Observer observer = observe(arguments, false);
  const view::Snapshot snapshot = observer.snapshot();
  warn_of_damage(snapshot);
  if (!snapshot.any_live()) fmt::print(stderr, "no job is running {}\n", printable(*arguments.value("WF")));
  if (!arguments.after_dashes.empty()) return visit_live_jobs(arguments, snapshot);
  print_nodes(arguments, view::live_nodes(snapshot));
  return ExitStatus::ok;
}

Command describe_nodes() {
  Command command{
      .name = "nodes",
      .summary = "Show what each node of a job has, or with `-- CMD` run a command once on each",
      .positionals = {{"WF", "Outside a job: use the jobs that are running this workflow", false}},
      .options = {{"--json", "Print JSON"},
                  {"--launcher", "The MPI launch line, in place of the detected one", Option::Kind::value,
                   "LINE"},
                  {"--interface", "The network interface for MPI", Option::Kind::value, "NAME"},
                  set_option(),
                  state_option()},
      .takes_words_after_dashes = true,
      .run = show_nodes};
  for (Option& option : capacity_options()) command.options.push_back(std::move(option));
  return command;
}

const Registration kNodes(describe_nodes);

}  // namespace
}  // namespace packrun::cli
