#include "controller/action_executor.h"

#include <fmt/core.h>

#include "controller/run_context.h"
#include "packrun/base/log.h"
#include "packrun/base/text.h"
#include "packrun/resume/retry_state.h"

namespace packrun::controller {
namespace {

constexpr const char* kGatherFolder = "done";
/// A job's log that tells of more failures than this is no longer read.
constexpr std::int64_t kMostLogged = 20;

std::string gather_prefix(RunId run) { return fmt::format("{}/{}-", kGatherFolder, to_string(run)); }

void remove_gather_lists_from(store::Disk& disk, std::string_view prefix) {
  for (const std::string& name : disk.list(kGatherFolder)) {
    const std::string path = fmt::format("{}/{}", kGatherFolder, name);
    if (path.starts_with(prefix)) disk.remove(path);
  }
}

}  // namespace

ActionExecutor::ActionExecutor(RunContext& run, std::unique_ptr<store::History> history,
                               Environment environment, resume::ResumeOptions options,
                               store::Generation generation)
    : run_(run),
      history_(std::move(history)),
      files_(run.workflow, std::move(environment)),
      planner_(std::make_unique<resume::ResumePlanner>(run.workflow, *history_, files_, std::move(options))),
      scheduler_(
          planner_->build_graph(), resume::seed_estimator(run.workflow, *history_),
          {run.settings.nodes, run.settings.scope, run.disk.full_path(gather_prefix(run.settings.run))}),
      recorder_(run.journal, graph(), run.settings.nodes) {
  if (!planner_->joins()) {
    recorder_.write_opening(*planner_, generation);
    for (const resume::RerunGroup& group : planner_->reruns(graph())) log::info(to_string(group));
    remove_gather_lists_from(run.disk, "");
  }
  resume::restore_retry_state(scheduler_, *planner_, graph().catalog().ranges());
}

void ActionExecutor::free_history() {
  if (graph().catalog().steps().size() > run_.workflow.steps.size()) return;
  planner_.reset();
  history_.reset();
}

void ActionExecutor::remove_gather_lists() const {
  remove_gather_lists_from(run_.disk, gather_prefix(run_.settings.run));
}

void ActionExecutor::run_scheduler(Instant now) {
  generation_ = run_.membership->generation();
  scheduler_.set_generation(generation_ + 1);
  auto [orders, drained_nodes, messages, begun, finished, unfit, requeued, blocked, restored, to_expand,
        to_prepare, wake_at] = scheduler_.advance(now);
  run_.wake_at(wake_at.value_or(Instant::max()));
  for (auto& [node, order] : orders) run_.io.send(node, std::move(order));
  for (const auto& [node, reason] : drained_nodes) {
    log::error(fmt::format("Node {} is set aside: {}", printable(run_.node_name(node)), reason));
    run_.journal.append(record::NodeLeft{static_cast<std::uint32_t>(node), run_.io.wall(), reason});
  }
  for (const auto& [level, text] : messages) log::write(level, text);
  for (const scheduler::Attempt& attempt : begun) recorder_.write_began(attempt);
  for (const scheduler::Attempt& attempt : finished) {
    recorder_.write_ended(attempt);
    if (attempt.disposition != scheduler::Disposition::done) log_unsuccessful(attempt);
  }
  attempts_ += std::ssize(finished);

  for (const auto& [task, reason] : unfit)
    recorder_.mark({task}, store::TaskState::failed, reason, generation_ + 1);
  recorder_.mark(requeued, store::TaskState::pending, {}, generation_ + 1);
  // These use the newest generation, so that replay prefers them to any run's opening marks.
  const store::Generation latest = run_.membership->claims().generation();
  recorder_.mark(blocked, store::TaskState::blocked, {}, latest + 1);
  recorder_.mark(restored, store::TaskState::done, {}, latest + 1);

  for (const TaskId expansion : to_expand) expand(expansion);
  to_prepare_.insert(to_prepare_.end(), to_prepare.begin(), to_prepare.end());
  if (!preparing_ && !to_prepare_.empty()) prepare_batch();
}

void ActionExecutor::log_unsuccessful(const scheduler::Attempt& attempt) {
  const report::Ended& ended = attempt.ended;
  if (ended.ending == protocol::Ending::interrupted) return;
  const bool failed = attempt.disposition == scheduler::Disposition::failed;
  const std::int64_t count = ++(failed ? logged_failures_ : logged_requeues_);
  if (count > kMostLogged) return;
  const TaskId task = attempt.id.task;
  const graph::TaskCatalog& catalog = graph().catalog();
  std::string text = fmt::format("{} {}on {}: {}", printable(catalog.name(task)), failed ? "failed " : "",
                                 printable(run_.node_name(attempt.node)), printable(ended.reason));
  if (!failed && !attempt.request_raised) text += "; queued again";
  if (failed && ended.log.kind == protocol::LogLocation::Kind::standard) {
    text +=
        "\n  log: " +
        printable(run_.disk.full_path(protocol::log_path(catalog.step(task.step).name, catalog.item(task))));
  }
  log::write(failed ? log::Level::error : log::Level::warning, text);
  if (count == kMostLogged) {
    log::info(failed ? "Further failures are not listed here; `packrun status` groups them by cause"
                     : "Further repeats are not listed here; `packrun why` gives a task's attempts");
  }
}

/// Measures inputs and writes PACKRUN_DONE files, off the loop.
void ActionExecutor::prepare_batch() {
  // A batch is small enough to start soon on a slow file system, and large enough to put large inputs first.
  constexpr std::size_t kBatch = 512;
  struct Preparation {
    TaskId task;
    Hash parents = 0;
    resume::TaskFiles files;
    Bytes input;
  };
  std::vector<Preparation> batch;
  std::vector<std::pair<std::string, std::string>> lists;
  const graph::TaskCatalog& catalog = graph().catalog();
  for (; !to_prepare_.empty() && batch.size() < kBatch; to_prepare_.pop_front()) {
    const TaskId task = to_prepare_.front();
    batch.push_back({task, graph().parents_stamp(task)});
    if (!run_.workflow.step(task.step).command.inputs.empty())
      batch.back().files = files_.files_of(catalog, task);
    if (!graph().gathers(task.step) || !gather_lists_.insert(graph().gathered_key(task)).second) continue;
    std::string text;
    for (const TaskId parent : graph().gathered(task)) {
      text.append(catalog.step(parent.step).name).append("\t").append(catalog.item(parent)).append("\n");
    }
    lists.emplace_back(gather_prefix(run_.settings.run) + scheduler::gather_file_name(graph(), task),
                       std::move(text));
  }

  preparing_ = true;
  run_.async.run(
      IoQueue::files,
      [this, batch = std::move(batch), lists = std::move(lists)]() mutable {
        for (const auto& [path, text] : lists) {
          const std::unique_ptr<store::AppendFile> file = run_.disk.create(path);
          file->append(text);
          file->close();
        }
        for (auto& [task, parents, files, input] : batch) {
          if (!files.inputs.empty())
            input = fingerprint_inputs(files.inputs, files.outputs, ReadContents::no).size;
        }
        return std::move(batch);
      },
      [this](std::vector<Preparation>&& done) {
        preparing_ = false;
        for (const Preparation& each : done) scheduler_.prepared(each.task, each.parents, each.input);
      });
}

void ActionExecutor::expand(TaskId expansion) {
  using ItemsOrError = std::variant<std::vector<workflow::Item>, UserError>;
  const graph::TaskCatalog& catalog = graph().catalog();
  run_.async.run(
      IoQueue::files,
      [this, set = catalog.step(expansion.step).expands.value(), parent = catalog.item(expansion),
       variables = catalog.variables(expansion),
       recorded = planner_->recorded_items(graph(), expansion)]() -> ItemsOrError {
        try {
          return recorded ? *recorded : workflow::read_deferred(run_.workflow, set, parent, variables);
        } catch (const UserError& error) {
          return error;
        }
      },
      [this, expansion](ItemsOrError&& found) {
        if (graph().phase(expansion) != graph::TaskPhase::running) return;
        if (const auto* error = std::get_if<UserError>(&found)) return fail_expansion(expansion, *error);
        try {
          finish_expansion(expansion, std::get<std::vector<workflow::Item>>(found));
        } catch (const UserError& error) {
          fail_expansion(expansion, error);
        }
      });
}

void ActionExecutor::finish_expansion(TaskId expansion, const std::vector<workflow::Item>& items) {
  const workflow::Workflow& workflow = run_.workflow;
  const graph::TaskCatalog& catalog = graph().catalog();
  const SetId id = catalog.step(expansion.step).expands.value();
  const workflow::ItemSet& set = workflow.set(id);
  // A resource value in a column can be wrong, and it is better to learn that before any task exists.
  for (const workflow::Step& step : workflow.steps) {
    if (step.item_resources.empty() || step.each != std::vector{id}) continue;
    for (const workflow::Item& item : items) {
      Variables variables = catalog.variables(expansion);
      variables.emplace_back(set.name, item.id);
      variables.insert(variables.end(), item.variables.begin(), item.variables.end());
      workflow::declared_resources(workflow, step, variables);
    }
  }
  const std::vector<graph::TaskRange> added = scheduler_.expand(
      expansion, items, [&](graph::TaskGraph& graph, TaskId task) { planner_->introduce_late(graph, task); });
  recorder_.write_listing(*planner_, added, generation_);
  run_.journal.append(record::Expansion{generation_, set.name, catalog.item(expansion), set.source_text,
                                        graph().parents_stamp(expansion),
                                        resume::portable_items(workflow, id, items)});
  run_.sharing->take_up(added);
}

void ActionExecutor::fail_expansion(TaskId expansion, const UserError& error) {
  if (++logged_failures_ <= kMostLogged) {
    for (const Diagnostic& diagnostic : error.diagnostics()) {
      log::error(fmt::format("{} could not be read: {}", printable(graph().catalog().name(expansion)),
                             to_string(diagnostic)));
    }
  }
  scheduler_.fail(expansion);
  recorder_.mark({expansion}, store::TaskState::failed, error.diagnostics().front().problem, generation_ + 1);
}

}  // namespace packrun::controller
