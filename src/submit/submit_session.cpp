#include "submit/submit_session.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "packrun/base/files.h"
#include "packrun/base/text.h"
#include "packrun/store/state_folder.h"
#include "packrun/workflow/load.h"
#include "submit/drafting.h"

namespace packrun::submit {
namespace {

std::string ids_of(const Submission& submission, const std::vector<JobNumber>& tickets) {
  constexpr std::size_t kShown = 12;
  std::vector<std::string> ids;
  for (const JobNumber ticket : tickets) {
    if (ids.size() < kShown) ids.push_back(submission.tickets[ticket].id);
  }
  return fmt::format("job{} {}{}", tickets.size() == 1 ? "" : "s", join(ids, ", "),
                     tickets.size() > kShown ? fmt::format(" and {} more", tickets.size() - kShown) : "");
}

std::string size_of(const SubmittedShape& shape) {
  std::string text =
      fmt::format("{} with {}", count_of(shape.nodes, "node"), count_of(shape.node.cpus, "CPU"));
  if (shape.node.memory > Bytes{}) text += ", " + to_string(shape.node.memory);
  if (shape.node.gpus > 0) text += ", " + count_of(shape.node.gpus, "GPU");
  return shape.time_limit > Duration{} ? text + ", for " + to_string(shape.time_limit) : text;
}

std::string indented(const std::string& text) {
  std::string lines;
  for (const auto line : split(trim(text), '\n')) lines += fmt::format("\n    {}", line);
  return lines;
}

bool has_settings(const SubmitOptions& order) {
  const resume::Selection& selection = order.selection;
  return !(order.flags.empty() && order.site.empty() && order.overrides.empty() && selection.only.empty() &&
           selection.rerun.empty() && selection.keep.empty());
}

}  // namespace

SubmitSession::SubmitSession(const SubmitOptions& order, OnEdit on_edit, Streams streams)
    : order_(order),
      streams_(streams),
      clerk_(order.state_folder, latest_submission_log(order.state_folder), order.environment) {
  if (!clerk_.reconcile() && !chain_heads(clerk_.submission()).empty()) {
    throw UserError(
        fmt::format("the scheduler does not answer, and may still have {}",
                    ids_of(clerk_.submission(), chain_heads(clerk_.submission()))),
        fmt::format("try again later, or give them up with `{}`", command_to_type("cancel", order)));
  }
  live_ = !chain_heads(clerk_.submission()).empty();
  if (live_) {
    take_up_live(on_edit);
  } else {
    // What is left of the last submission would be out of reach once there is a newer one.
    clerk_.recall();
    draft_new();
  }
}

void SubmitSession::refuse_change(const std::string& what) const {
  const auto heads = chain_heads(submission());
  throw UserError(fmt::format("{} {} submitted with {}", ids_of(submission(), heads),
                              heads.size() == 1 ? "was" : "were", what),
                  fmt::format("leave the workflow and its options as they were, or first run `{}`",
                              command_to_type("cancel", order_)));
}

void SubmitSession::take_up_live(OnEdit on_edit) {
  const Submission& live = submission();
  const auto text = clerk_.ledger().stored_text(live.workflow);
  if (read_file(order_.file) != text) {
    if (on_edit == OnEdit::refuse) refuse_change("an earlier version of " + order_.file);
    streams_.err << fmt::format("warning: {} has changed; its jobs keep to the version that was submitted\n",
                                order_.file);
  }
  const bool restated = has_settings(order_);
  const workflow::Workflow workflow =
      load_for_jobs(order_, restated ? order_.overrides : live.overrides, text, streams_.err);
  if (restated && workflow.env != live.overrides) refuse_change("other --set values");
  if (restated && order_.selection.only != live.only) refuse_change("another --only");
  const store::History history = store::load_history(*store::real_disk(order_.state_folder));
  backlog_ = resume::dry_run(workflow, history, {.only = live.only, .leave_failed = true}).backlog;
  if (!restated) return;
  draft_ = live;
  for (SubmittedShape& plan : plan_shapes(workflow)) {
    if (!order_.shape.empty() && plan.name != order_.shape) continue;
    const std::uint32_t shape = shape_named(plan.name);
    if (plan.script == live.shapes[shape].script) continue;
    if (!scaling::jobs_of(live, shape).empty()) refuse_change("other settings");
    plan.least = live.shapes[shape].least;
    plan.most = live.shapes[shape].most;
    draft_.shapes[shape] = plan;
    replacements_.emplace(shape, std::move(plan));
  }
}

void SubmitSession::draft_new() {
  const workflow::Workflow workflow = load_for_jobs(order_, order_.overrides, std::nullopt, streams_.err);
  print_diagnostics(workflow::find_unset_names(workflow, workflow.environment, Severity::warning),
                    streams_.err);
  const resume::DryRun found = resume::dry_run(
      workflow, store::load_history(*store::real_disk(order_.state_folder)), order_.selection);
  check_redos(found);
  backlog_ = found.backlog;
  draft_ = {.workflow = Submitter::name_of(workflow.text),
            .overrides = workflow.env,
            .only = order_.selection.only};
  if (remaining() == 0) return;
  texts_.push_back(workflow.text);
  draft_.shapes = plan_shapes(workflow);
}

void SubmitSession::check_redos(const resume::DryRun& found) const {
  Diagnostics edits;
  for (const resume::RerunGroup& redo : found.reruns) {
    const std::string text =
        fmt::format("{} of {} would run again, such as {}: {}", count_of(redo.count, "done task"), redo.step,
                    printable(redo.example), redo.reason);
    if (redo.text_changed) {
      edits.push_back(
          {.file = order_.file,
           .problem = text,
           .fix = fmt::format("add --rerun {0} to do them again, or --keep {0} to count them as done",
                              redo.step)});
    } else {
      streams_.err << text << '\n';
    }
  }
  if (!edits.empty()) throw UserError(edits);
}

std::vector<SubmittedShape> SubmitSession::plan_shapes(const workflow::Workflow& workflow) {
  Demands demands = demands_of(workflow);
  const auto shapes = shapes_for(workflow, demands, order_);
  for (std::size_t step = 0; step < demands.size(); ++step) {
    if (backlog_[step].remaining() == 0) demands[step].clear();
  }
  if (const auto misfits = find_misfits(workflow, demands, shapes); !misfits.empty())
    throw UserError(misfits);
  draft_.scheduler = shapes.front().request.scheduler;
  std::vector<SubmittedShape> plans;
  for (const JobShape& shape : shapes) {
    const batch::JobScript script = script_for_shape(workflow, shape, order_);
    if (!live_ || order_.shape.empty() || shape.name == order_.shape) {
      print_origins(workflow, shape, streams_.err);
      print_diagnostics(script.warnings, streams_.err);
    }
    texts_.push_back(script.text);
    if (!shape.request.log_dir.empty()) log_dirs_.push_back(shape.request.log_dir);
    SubmittedShape plan{.name = shape.name,
                        .script = Submitter::name_of(script.text),
                        .folder = workflow.folder,
                        .nodes = shape.request.nodes,
                        .node = shape.request.node,
                        .time_limit = shape.request.time.value_or(Duration{}),
                        .max_resubmits = shape.max_resubmits,
                        .queue_ahead = shape.queue_ahead};
    for (const StepId step : shape.steps) plan.steps.push_back(static_cast<std::uint32_t>(step));
    plans.push_back(std::move(plan));
  }
  return plans;
}

std::int64_t SubmitSession::remaining() const {
  std::int64_t tasks = 0;
  for (const graph::StepBacklog& step : backlog_) tasks += step.remaining();
  return tasks;
}

std::uint32_t SubmitSession::shape_named(const std::string& name) const {
  std::vector<std::string> names;
  for (const SubmittedShape& shape : submission().shapes) {
    if (shape.name == name) return static_cast<std::uint32_t>(names.size());
    names.push_back(shape.name);
  }
  throw UserError({{.file = "--job",
                    .problem = fmt::format("there is no job '{}'", printable(name)),
                    .fix = "name one of " + join(names, ", ")}});
}

ExitStatus SubmitSession::commit(const std::function<void(Submission&)>& decide) {
  const Submission before = submission();
  if (!live_) {
    decide(draft_);
    if (draft_.tickets.empty()) return ExitStatus::ok;
  }
  for (const auto& folder : log_dirs_) {
    if (!make_folders(folder))
      throw UserError(fmt::format("cannot make the `log_dir` {}: {}", folder, describe_errno(errno)));
  }
  for (const auto& text : texts_) clerk_.store(text);
  if (live_) {
    clerk_.update([&](Submission& submission) {
      for (const auto& [shape, plan] : replacements_) submission.shapes[shape] = plan;
      // Its jobs may have finished the work since we looked.
      if (submission.over.empty()) decide(submission);
    });
  } else if (!clerk_.open(draft_)) {
    throw UserError("this workflow was submitted from elsewhere just now",
                    fmt::format("see `{}`", command_to_type("status", order_)));
  }
  live_ = true;
  replacements_.clear();
  print_withdrawn(before);
  const Submitter::Sent sent = clerk_.send(false);
  print_sent(sent);
  if (const std::string complaint = clerk_.recall(); !complaint.empty()) {
    streams_.err << "warning: some queued jobs could not be cancelled, and will end as they start:"
                 << indented(complaint) << '\n';
  }
  return sent.refusal ? report_refusal(sent) : ExitStatus::ok;
}

void SubmitSession::print_sent(const Submitter::Sent& sent) const {
  const Submission& now = submission();
  std::vector<JobNumber> ahead;
  for (const JobNumber number : sent.accepted) {
    const JobRecord& ticket = now.tickets[number];
    const SubmittedShape& shape = now.shapes[ticket.shape];
    if (ticket.first()) {
      streams_.out << fmt::format("Submitted job {}{}: {}\n", ticket.id,
                                  now.shapes.size() > 1 ? " (" + shape.name + ")" : "", size_of(shape));
    } else {
      ahead.push_back(number);
    }
  }
  if (!ahead.empty())
    streams_.out << fmt::format("Queued ahead, in case they are needed: {}\n", ids_of(now, ahead));
}

void SubmitSession::print_withdrawn(const Submission& before) const {
  for (const JobNumber head : chain_heads(before)) {
    const JobRecord& ticket = submission().tickets[head];
    if (!ticket.withdrawn || ticket.left) continue;
    streams_.out << (ticket.stage == JobStage::started
                         ? fmt::format("Job {} will leave when its running tasks have ended\n", ticket.id)
                         : fmt::format("Cancelled job {}, which was queued\n", ticket.id));
  }
}

ExitStatus SubmitSession::report_refusal(const Submitter::Sent& sent) const {
  const Submitter::Refusal& refusal = *sent.refusal;
  if (!submission().tickets[refusal.ticket].first()) {
    streams_.err
        << "warning: the scheduler takes no more jobs ahead; each job will try to queue its own successor:"
        << indented(refusal.message) << '\n';
    return ExitStatus::ok;
  }
  const Diagnostic problem{.problem = fmt::format("the scheduler refused the job:{}\n  The script, {}:{}",
                                                  indented(refusal.message), refusal.script,
                                                  indented(clerk_.script_for(refusal.ticket)))};
  if (sent.accepted.empty()) throw UserError({problem});
  streams_.err << to_string(problem) << '\n';
  return ExitStatus::failed;
}

}  // namespace packrun::submit
