#include "node/attempts.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "node/diagnosis.h"
#include "node/leftovers.h"
#include "packrun/base/error.h"
#include "packrun/base/files.h"
#include "packrun/base/text.h"

namespace packrun::node {
namespace {

std::string folder_failure(std::string_view action, const std::string& folder) {
  const std::string cause = describe_errno(errno);
  return fmt::format("cannot {} {}: {}", action, printable(folder), cause);
}

}  // namespace

Attempts::Attempts(Post& post, UnfinishedMarks& marks, Assign assignment)
    : post_(post),
      marks_(marks),
      assignment_(std::move(assignment)),
      variables_(assignment_),
      executor_(post, assignment_, variables_),
      log_(assignment_.site, post.board()) {
  const protocol::StepCommand& step = assignment_.step;
  touches_files_ = step.scratch || !step.inputs.empty() || !step.outputs.empty() || !step.workdir.empty();
  const std::string& folder = assignment_.site.folder;
  if (chdir(folder.c_str()) != 0) folder_error_ = folder_failure("enter the workflow's folder", folder);
  post_.children().set_sink([this](std::string_view text) { log_.write(text); });
}

Attempts::~Attempts() { post_.children().set_sink({}); }

void Attempts::run(const order::Start& start) {
  Cell& cell = post_.cell();
  // First, so that its start plus its duration never passes its real end.
  const WallTime began_at = wall_now();
  const Instant began = monotonic_now();
  cell.max_memory = start.max_memory.value_or(Bytes{});
  cell.began = began;
  tend();

  Paths paths;
  Outcome outcome{.ended = {.slot = start.slot, .attempt = start.attempt}};
  report::Ended& ended = outcome.ended;
  Result result{.failure = resolve(start, paths)};
  post_.send(report::Began{start.slot, start.attempt, began_at,
                           log_.begin(start, assignment_.step.name, paths.log)});
  // What has been reported must not wait on a file system.
  if (touches_files_) post_.flush();
  log_.make_way(start.attempt.number, variables_.find("PACKRUN_RESUME").has_value());
  if (result.failure.empty()) result.failure = prepare(paths, ended);
  if (result.failure.empty()) result = execute(start, paths);

  post_.children().drain_output();
  judge(start, result, outcome);
  if (ended.ending == protocol::Ending::done) save_outputs(paths, outcome);
  if (ended.ending == protocol::Ending::done && !paths.mark.empty()) marks_.succeed(paths.mark);
  // With no rank to hear of it, a packed log must stay where Began said it is.
  if (!post_.connected()) log_.leave_in_place();
  ended.log = log_.end();
  if (std::string error = log_.take_error(); !error.empty()) post_.send(report::Notice{std::move(error)});
  if (!paths.scratch.empty()) remove_tree(paths.scratch);

  ended.elapsed = monotonic_now() - began;
  outcome.launch = cell.launch;
  cell.began = Instant{};
  post_.send(FromKeeper(std::move(outcome)));
}

std::string Attempts::resolve(const order::Start& start, Paths& paths) {
  const protocol::StepCommand& step = assignment_.step;
  const Site& site = assignment_.site;
  if (step.scratch && site.scratch_error.empty()) paths.scratch = site.scratch_of(start.attempt);
  std::string error = step.scratch && !site.scratch_error.empty() ? site.scratch_error : folder_error_;
  const auto note_unset = [&](const std::vector<std::string>& unset, std::string_view key) {
    if (!error.empty() || unset.empty()) return;
    error = fmt::format("`{}` uses ${}, which is not set on {}", key, unset.front(), site.node);
  };
  const auto expanded = [&](const std::string& text, std::string_view key) {
    Expanded value = expand(text, variables_.resolver());
    note_unset(value.unset, key);
    return std::move(value.text);
  };
  const auto absolute = [&](const std::string& text, std::string_view key) {
    return resolve_path(site.folder, expanded(text, key));
  };

  note_unset(variables_.begin(start, paths.scratch), "env");
  paths.folder = step.workdir.empty() ? site.folder : absolute(step.workdir, "workdir");
  for (const auto& input : step.inputs) paths.inputs.push_back(absolute(input, "inputs"));
  for (const auto& output : step.outputs) {
    paths.outputs.push_back(
        resolve_path(site.folder, paths.output_names.emplace_back(expanded(output, "outputs"))));
  }
  if (!step.log.empty()) paths.log = absolute(step.log, "log");
  if (!error.empty()) paths.log.clear();
  if (!step.outputs.empty() && !step.resumable) {
    paths.mark =
        fmt::format("{}/unfinished/{}", site.state_folder, safe_file_name(task_name(step.name, start.item)));
  }
  return error;
}

std::string Attempts::prepare(const Paths& paths, report::Ended& ended) {
  if (!paths.scratch.empty() && !make_scratch(paths.scratch)) {
    return folder_failure("make the scratch folder", paths.scratch);
  }
  if (!assignment_.step.workdir.empty() && !make_folders(paths.folder)) {
    return folder_failure("make the working folder", paths.folder);
  }
  std::string error = make_output_folders(paths.outputs);
  if (error.empty() && !paths.mark.empty()) error = marks_.begin(paths.mark, paths.outputs);
  ended.inputs = fingerprint_inputs(paths.inputs, paths.outputs, ReadContents::yes);
  return error;
}

Result Attempts::execute(const order::Start& start, const Paths& paths) {
  // Preparing may have taken long enough for the task to have gone to another node.
  if (post_.board().lapsed(monotonic_now())) return {.cut = Cut::lost};
  Result result = executor_.run(paths.folder, start.timeout);
  if (touches_files_) post_.flush();
  post_.children().drain_output();
  if (result.cut == Cut::none && !result.failure.empty()) {
    // Before `finally` adds to the log. A persistent command's reason counts as its last line.
    result.complaint = find_memory_complaint(fmt::format("{}\n {}", log_.tail().text(), result.failure));
  }
  if (assignment_.step.finally.empty()) return result;

  const auto timeout =
      start.timeout ? std::optional(std::max(*start.timeout, kCleanupPatience)) : std::nullopt;
  const Result cleanup = executor_.run_finally(paths.folder, timeout, result.exit_code);
  result.spent = {result.spent.cpu_time + cleanup.spent.cpu_time,
                  std::max(result.spent.largest, cleanup.spent.largest)};
  if (result.cut != Cut::none || !result.failure.empty() || cleanup.failure.empty()) return result;
  // It may be what saves the results.
  return {cleanup.cut, cleanup.exit_code, "`finally` failed: " + cleanup.failure, result.spent};
}

void Attempts::judge(const order::Start& start, const Result& result, Outcome& outcome) const {
  report::Ended& ended = outcome.ended;
  const auto end_as = [&](protocol::Ending ending, std::string reason) {
    ended.ending = ending;
    ended.reason = std::move(reason);
  };
  ended.exit_code = result.exit_code;
  ended.cpu_time = result.spent.cpu_time;
  ended.peak = result.spent.largest;
  outcome.evicted = result.cut == Cut::evicted;

  if (result.cut == Cut::lost) return end_as(protocol::Ending::lost, kLeaseLapsed);
  if (result.cut == Cut::stop || post_.board().signal != 0)
    return end_as(protocol::Ending::interrupted, "the run was stopping");
  if (result.cut == Cut::evicted)
    return end_as(protocol::Ending::crowded_out, "its node ran short of memory");
  if (result.cut == Cut::timeout) {
    return end_as(protocol::Ending::timed_out,
                  fmt::format("timed out after {}", to_string(start.timeout.value_or(Duration{}))));
  }
  if (result.failure.empty()) return end_as(protocol::Ending::done, "");

  const auto& complaint = result.complaint;
  if (!complaint ||
      (complaint->ending == protocol::Ending::gpu_memory_failed && start.reservation.devices.empty())) {
    return end_as(protocol::Ending::failed, result.failure);
  }
  const bool said = result.failure.starts_with(complaint->line);
  end_as(complaint->ending, said ? result.failure : fmt::format("{}: {}", result.failure, complaint->line));
}

void Attempts::save_outputs(Paths& paths, Outcome& outcome) {
  // Bounds what a kill can cost, and lets keepers sync side by side when one thread cannot keep up.
  constexpr std::size_t kMostUnsynced = 256;
  if (post_.has_work() && post_.board().unsynced < kMostUnsynced && are_small_files(paths.outputs)) {
    outcome.unsynced = std::move(paths.outputs);
    return;
  }
  outcome.ended.reason = secure_outputs(paths.outputs, paths.output_names);
  if (!outcome.ended.reason.empty()) outcome.ended.ending = protocol::Ending::failed;
}

void Attempts::complain_of_server(const std::string& complaint) {
  if (complaint.empty() || post_.board().signal != 0) return;
  post_.children().drain_output();
  const std::string last = log_.tail().last_lines(5);
  post_.send(report::Notice{fmt::format("the persistent command of `{}` {}{}{}", assignment_.step.name,
                                        complaint, last.empty() ? "" : "; it last printed:\n", last)});
}

Instant Attempts::flush_log() {
  if (log_.due() != Instant::max() && log_.due() <= monotonic_now()) log_.flush();
  return log_.due();
}

void Attempts::retire(Duration patience) { complain_of_server(executor_.retire(patience)); }

void Attempts::tend() { complain_of_server(executor_.tend()); }

}  // namespace packrun::node
