#include "node/preparation.h"

#include <fmt/core.h>

#include <algorithm>

#include "node/task_environment.h"
#include "packrun/base/files.h"
#include "packrun/base/text.h"

namespace packrun::node {
namespace {

std::string run_mark(RunId run) { return fmt::format("{:016x}", static_cast<std::uint64_t>(run)); }

std::string with_output(const std::string& problem, const SetUp& result) {
  return result.output.empty() ? problem : fmt::format("{}; it last printed:\n{}", problem, result.output);
}

}  // namespace

Preparation::Preparation(order::Prepare order, const Capacity& capacity, const Environment& environment,
                         Crew& crew, std::vector<protocol::Report>& reports, std::function<void()> progressed)
    : order_(std::move(order)),
      cpus_(capacity.cpu_ids),
      crew_(crew),
      reports_(reports),
      progressed_(std::move(progressed)),
      site_{.run = run_mark(order_.run),
            .node = capacity.info.name,
            .folder = order_.folder,
            .state_folder = order_.state_folder,
            .packed_logs = order_.packed_logs},
      heritage_{inherited_environment(environment)},
      outer_run_(lookup(environment, kRunVariable)),
      steps_(order_.steps.size()) {
  for (const protocol::Device& device : capacity.info.devices) {
    site_.device_ids.push_back(device.id);
    // An index must mean to CUDA the device that NVML described under it.
    if (capacity.nvml && parse_integer(device.id))
      heritage_.environment.emplace("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
  }
  for (const auto& value : order_.env) site_.stated_names.push_back(value.first);
  heritage_.environment[kRunVariable] = site_.run;
  heritage_.environment[kJobVariable] =
      job_of([&](std::string_view name) { return lookup(environment, name); });
  heritage_.environment["PACKRUN_NODE"] = site_.node;

  // Old processes go first, since they may hold what `setup` needs. Their folders are known only after it.
  sweep({.runs = marks_of(order_.dead_runs)}, [this] {
    if (order_.setup.empty()) return adopt({.heritage = heritage_});
    set_up({order_.setup, order_.folder, heritage_, order_.env},
           [this](const SetUp& result) { adopt(result); });
  });
}

void Preparation::set_up(const RunSetup& setup, std::function<void(const SetUp&)> then) {
  Hand& hand = crew_.hire();
  hand.step.reset();
  crew_.pin(hand, cpus_);
  crew_.send(hand, setup);
  hand.chore = [this, &hand, then = std::move(then)](const FromKeeper* answer) {
    const SetUp result =
        answer != nullptr ? std::get<SetUp>(*answer) : SetUp{.error = "its keeper was killed"};
    if (!result.left_processes) crew_.release(hand);
    then(result);
    progressed_();
  };
}

void Preparation::sweep(const Sweep& what, std::function<void()> then) {
  if (what.runs.empty() && what.folders.empty()) return then();
  Hand& hand = crew_.hire();
  crew_.send(hand, what);
  ++sweeps_;
  hand.chore = [this, &hand, then = std::move(then)](const FromKeeper*) {
    --sweeps_;
    crew_.release(hand);
    then();
    progressed_();
  };
}

void Preparation::adopt(const SetUp& result) {
  set_up_ = true;
  if (result.error.empty()) {
    heritage_ = result.heritage;
    failure_ = expand_workflow_env();
    site_.scratch_error = choose_scratch_base();
    clear_runs(order_.dead_runs);
  } else {
    failure_ = fmt::format("`setup` failed: {}", result.error);
  }
  reports_.emplace_back(report::Ready{with_output(failure_, result), result.heritage.environment});
}

std::string Preparation::expand_workflow_env() {
  const auto differs = [&](const std::string& name) {
    return is_task_variable(name) || lookup(task_env_, name);
  };
  for (const auto& value : order_.env) {
    const auto names = names_in(value.second);
    if (std::any_of(names.begin(), names.end(), differs)) {
      task_env_.push_back(value);
    } else if (const auto unset = expand_into(heritage_.environment, {value}); !unset.empty()) {
      return fmt::format("{} in [env] uses ${}, which is not set; set it in the job script or in `setup`",
                         value.first, unset.front());
    }
  }
  return {};
}

std::string Preparation::choose_scratch_base() {
  Expanded base = expand(order_.scratch_dir, heritage_.environment);
  if (!base.unset.empty()) {
    return fmt::format("`scratch_dir` uses ${}, which is not set on {}", base.unset.front(), site_.node);
  }
  for (const char* name : {"SLURM_TMPDIR", "TMPDIR"}) {
    if (base.text.empty()) base.text = lookup(heritage_.environment, name).value_or("");
  }
  scratch_base_ = resolve_path(site_.folder, base.text.empty() ? "/tmp" : base.text);
  site_.scratch_folder = scratch_of_run(site_.run);
  return {};
}

std::string Preparation::scratch_of_run(const std::string& run) const {
  return resolve_path(scratch_base_, fmt::format("packrun-{}-{}", run, safe_file_name(site_.node)));
}

std::vector<std::string> Preparation::marks_of(const std::vector<RunId>& runs) const {
  std::vector<std::string> marks;
  for (const RunId run : runs) {
    // Our own job would carry that mark.
    if (run_mark(run) != outer_run_ && run != order_.run) marks.push_back(run_mark(run));
  }
  return marks;
}

void Preparation::clear_runs(const std::vector<RunId>& runs) {
  if (!set_up_) return (void)order_.dead_runs.insert(order_.dead_runs.end(), runs.begin(), runs.end());
  Sweep what{.runs = marks_of(runs)};
  for (const auto& run : what.runs) {
    if (!scratch_base_.empty()) what.folders.push_back(scratch_of_run(run));
  }
  sweep(what, [] {});
}

void Preparation::clear_scratch(const std::vector<protocol::AttemptId>& attempts) {
  Sweep what{.own_scratch = site_.scratch_folder};
  for (const protocol::AttemptId& attempt : attempts) {
    if (step(attempt.task.step).scratch && !scratch_base_.empty())
      what.folders.push_back(site_.scratch_of(attempt));
  }
  sweep(what, [] {});
}

bool Preparation::settled(StepId id) {
  if (!set_up_ || sweeps_ > 0) return false;
  const protocol::StepCommand& command = step(id);
  if (command.setup.empty() || !failure_.empty()) return true;
  StepState& state = steps_.at(index_of(id));
  if (std::exchange(state.begun, true)) return state.settled;
  set_up({command.setup, site_.folder, heritage_, command.env},
         [this, &state, &command](const SetUp& result) {
           state.settled = true;
           state.heritage = result.heritage;
           if (result.error.empty()) return;
           state.failure = fmt::format("the `setup` of `{}` failed: {}", command.name, result.error);
           reports_.emplace_back(report::Notice{with_output(state.failure, result)});
           if (!result.output.empty())
             state.failure += ": " + result.output.substr(result.output.rfind('\n') + 1);
         });
  return false;
}

const std::string& Preparation::failure(StepId id) const {
  return failure_.empty() ? steps_.at(index_of(id)).failure : failure_;
}

Assign Preparation::assignment(StepId id) const {
  Assign assign{site_, step(id), steps_.at(index_of(id)).heritage.value_or(heritage_)};
  assign.step.env.insert(assign.step.env.begin(), task_env_.begin(), task_env_.end());
  return assign;
}

}  // namespace packrun::node
