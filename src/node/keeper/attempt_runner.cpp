#include "node/keeper/attempt_runner.h"

#include <fmt/core.h>

#include <algorithm>

#include "node/keeper/cleanup.h"
#include "node/keeper/process/diagnosis.h"
#include "node/os/output_files.h"
#include "packrun/base/files.h"
#include "packrun/base/text.h"

namespace packrun::node {
namespace {

using protocol::Ending;

/// Turns a plain failure into an out-of-memory one if the log says so. A persistent command's answer counts
/// as the log's last line.
void detect_failed_allocation(std::string_view log, bool has_gpus, report::Ended& ended) {
  const auto error = find_allocation_error(fmt::format("{}\n {}", log, ended.reason));
  if (!error || (error->ending == Ending::gpu_memory_failed && !has_gpus)) return;
  ended.ending = error->ending;
  if (!ended.reason.starts_with(error->line)) ended.reason += ": " + error->line;
}

}  // namespace

AttemptRunner::AttemptRunner(KeeperLoop& loop, UnfinishedMarks& marks, AssignStep assignment)
    : loop_(loop),
      marks_(marks),
      assignment_(std::move(assignment)),
      variables_(assignment_),
      commands_(loop, assignment_, variables_),
      log_(assignment_.context, loop.shared()) {
  const protocol::StepCommand& step = assignment_.step;
  touches_files_ = step.scratch || !step.inputs.empty() || !step.outputs.empty() || !step.workdir.empty();
  const std::string& folder = assignment_.context.folder;
  if (chdir(folder.c_str()) != 0) folder_error_ = cannot("enter the workflow's folder", folder);
  loop_.children().set_sink([this](std::string_view text) { log_.write(text); });
}

void AttemptRunner::run(const order::Start& start) {
  KeeperState& state = loop_.state();
  // The wall time is read first, so that the start plus the duration never passes the real end.
  const WallTime began_at = wall_now();
  const Instant began = monotonic_now();
  state.max_memory = start.max_memory.value_or(Bytes{});
  state.began = began;
  check_persistent();

  AttemptPaths paths;
  std::string error = resolve(start, paths);
  loop_.send(report::Began{start.slot, start.attempt, began_at,
                           log_.begin(start, assignment_.step.name, paths.log)});
  // Queued reports are sent now, since the file system may block for long.
  if (touches_files_) loop_.flush();
  log_.rotate(start.attempt.number, variables_.find("PACKRUN_RESUME").has_value());
  InputFingerprint inputs;
  if (error.empty()) error = prepare(paths, inputs);
  AttemptEnd end{.ended = error.empty() ? execute(start, paths) : report::Ended{.reason = error}};
  report::Ended& ended = end.ended;
  ended.slot = start.slot;
  ended.attempt = start.attempt;
  ended.inputs = inputs;
  end.killed_by_guard = ended.ending == Ending::crowded_out;

  loop_.children().drain_output();
  classify(start, ended);
  if (ended.ending == Ending::done) save_outputs(paths, end);
  if (ended.ending == Ending::done && !paths.mark.empty()) marks_.succeed(paths.mark);
  // With no agent to report to, a packed log must stay where Began said that it is.
  ended.log = log_.end(/*may_pack=*/loop_.connected());
  if (error = log_.take_error(); !error.empty()) loop_.send(report::Notice{std::move(error)});
  if (!paths.scratch.empty()) remove_tree(paths.scratch);

  ended.elapsed = monotonic_now() - began;
  end.launch = state.launch;
  state.began = Instant{};
  loop_.send(FromKeeper(std::move(end)));
}

std::string AttemptRunner::resolve(const order::Start& start, AttemptPaths& paths) {
  const protocol::StepCommand& step = assignment_.step;
  const NodeContext& context = assignment_.context;
  if (step.scratch && context.scratch_error.empty()) paths.scratch = context.scratch_of(start.attempt);
  std::string error = step.scratch && !context.scratch_error.empty() ? context.scratch_error : folder_error_;
  const auto note_unset = [&](const std::vector<std::string>& unset, std::string_view key) {
    if (!error.empty() || unset.empty()) return;
    error = fmt::format("`{}` uses ${}, which is not set on {}", key, unset.front(), context.node);
  };
  const auto expanded = [&](const std::string& text, std::string_view key) {
    Expanded value = expand(text, variables_.resolver());
    note_unset(value.unset, key);
    return std::move(value.text);
  };
  const auto absolute = [&](const std::string& text, std::string_view key) {
    return resolve_path(context.folder, expanded(text, key));
  };

  note_unset(variables_.begin(start, paths.scratch), "env");
  paths.folder = step.workdir.empty() ? context.folder : absolute(step.workdir, "workdir");
  for (const auto& input : step.inputs) paths.inputs.push_back(absolute(input, "inputs"));
  for (const auto& output : step.outputs) {
    paths.outputs.push_back(
        resolve_path(context.folder, paths.output_names.emplace_back(expanded(output, "outputs"))));
  }
  if (!step.log.empty()) paths.log = absolute(step.log, "log");
  if (!error.empty()) paths.log.clear();
  if (!step.outputs.empty() && !step.resumable) {
    paths.mark = fmt::format("{}/unfinished/{}", context.state_folder,
                             safe_file_name(task_name(step.name, start.item)));
  }
  return error;
}

std::string AttemptRunner::prepare(const AttemptPaths& paths, InputFingerprint& inputs) {
  if (!paths.scratch.empty() && !make_scratch(paths.scratch)) {
    return cannot("make the scratch folder", paths.scratch);
  }
  if (!assignment_.step.workdir.empty() && !make_folders(paths.folder)) {
    return cannot("make the working folder", paths.folder);
  }
  std::string error = make_output_folders(paths.outputs);
  if (error.empty() && !paths.mark.empty()) error = marks_.begin(paths.mark, paths.outputs);
  inputs = fingerprint_inputs(paths.inputs, paths.outputs, ReadContents::yes);
  return error;
}

report::Ended AttemptRunner::execute(const order::Start& start, const AttemptPaths& paths) {
  // Preparing may have taken so long that the lease lapsed and the task went to another node.
  if (loop_.shared().lease_lapsed(monotonic_now())) return {.ending = Ending::lost};
  report::Ended ended = commands_.run(paths.folder, start.timeout);
  if (touches_files_) loop_.flush();
  loop_.children().drain_output();
  // The log is examined before `finally` adds to it.
  if (ended.ending == Ending::none && !ended.reason.empty())
    detect_failed_allocation(log_.tail().text(), !start.reservation.devices.empty(), ended);
  if (assignment_.step.finally.empty()) return ended;

  const auto timeout =
      start.timeout ? std::optional(std::max(*start.timeout, kFinallyTimeout)) : std::nullopt;
  report::Ended finally = commands_.run_finally(paths.folder, timeout, ended.exit_code);
  finally.cpu_time = ended.cpu_time = ended.cpu_time + finally.cpu_time;
  finally.peak = ended.peak = std::max(ended.peak, finally.peak);
  if (ended.ending != Ending::none || !ended.reason.empty() || finally.reason.empty()) return ended;
  // A failed `finally` fails a good attempt, since it may be the command that saves the results.
  finally.reason.insert(0, "`finally` failed: ");
  return finally;
}

void AttemptRunner::classify(const order::Start& start, report::Ended& ended) const {
  if (ended.ending != Ending::lost && loop_.shared().signal != 0) ended.ending = Ending::interrupted;
  if (ended.ending == Ending::none) ended.ending = ended.reason.empty() ? Ending::done : Ending::failed;
  if (ended.ending == Ending::lost) ended.reason = kLeaseLapsed;
  if (ended.ending == Ending::interrupted) ended.reason = "the run was stopping";
  if (ended.ending == Ending::crowded_out) ended.reason = "its node ran short of memory";
  if (ended.ending == Ending::timed_out)
    ended.reason = "timed out after " + to_string(start.timeout.value_or(Duration{}));
}

void AttemptRunner::save_outputs(AttemptPaths& paths, AttemptEnd& end) {
  // The limit bounds the work that a kill can lose, and has keepers sync in parallel when the OutputSyncer
  // cannot keep up.
  constexpr std::size_t kMaxUnsynced = 256;
  if (loop_.has_work() && loop_.shared().unsynced < kMaxUnsynced && are_small_files(paths.outputs)) {
    end.unsynced = std::move(paths.outputs);
    return;
  }
  end.ended.reason = verify_and_sync_outputs(paths.outputs, paths.output_names);
  if (!end.ended.reason.empty()) end.ended.ending = Ending::failed;
}

void AttemptRunner::report_persistent_error(const std::string& error) {
  if (error.empty() || loop_.shared().signal != 0) return;
  loop_.children().drain_output();
  const std::string last = log_.tail().last_lines(5);
  loop_.send(report::Notice{fmt::format("the persistent command of `{}` {}{}{}", assignment_.step.name, error,
                                        last.empty() ? "" : "; it last printed:\n", last)});
}

Instant AttemptRunner::flush_log() {
  if (log_.due() != Instant::max() && log_.due() <= monotonic_now()) log_.flush();
  return log_.due();
}

}  // namespace packrun::node
