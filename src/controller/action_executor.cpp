#include "controller/action_executor.h"

#include <fmt/core.h>

#include <algorithm>

#include "packrun/base/log.h"
#include "packrun/base/text.h"
#include "packrun/resume/retry_state.h"

namespace packrun::controller {
namespace {

constexpr const char* kListFolder = "done";
/// A log that tells of more than this many failures is no longer read.
constexpr std::int64_t kMostTold = 20;

std::string list_prefix(RunId run) { return fmt::format("{}/{}-", kListFolder, to_string(run)); }

void say_at(log::Level level, std::string_view text) {
  if (level == log::Level::info) return log::info(text);
  level == log::Level::warning ? log::warning(text) : log::error(text);
}

}  // namespace

ActionExecutor::ActionExecutor(const workflow::Workflow& workflow, store::Disk& disk,
                               store::JournalWriter& journal, AsyncRunner& errands,
                               const RunSettings& settings, std::unique_ptr<store::History> history,
                               Environment environment, resume::ResumeOptions stance,
                               store::Generation generation)
    : workflow_(&workflow),
      disk_(&disk),
      journal_(&journal),
      errands_(&errands),
      settings_(&settings),
      history_(std::move(history)),
      files_(workflow, std::move(environment)),
      model_(workflow.steps.size()) {
  const bool joins = stance.joins;
  resume_.emplace(workflow, *history_, files_, std::move(stance), graph_);
  scribe_.emplace(journal, *graph_, settings.nodes);
  if (!joins) {
    scribe_->write_opening(*resume_, generation);
    for (const resume::RerunGroup& redo : resume_->reruns()) log::info(to_string(redo));
    for (const std::string& name : disk.list(kListFolder))
      disk.remove(fmt::format("{}/{}", kListFolder, name));
  }
  resume::seed_estimator(model_, workflow, *history_);
  scheduler_.emplace(*graph_, model_,
                     scheduler::SchedulerSettings{settings.nodes, settings.scope,
                                                  disk.full_path(list_prefix(settings.run))});
  resume::restore_retry_state(*scheduler_, model_, *resume_, graph_->catalog().ranges());
}

void ActionExecutor::forget() {
  if (graph_->catalog().steps().size() > workflow_->steps.size()) return;
  resume_.reset();
  history_.reset();
}

void ActionExecutor::set_generations(Generations generations) {
  generations_ = generations;
  scheduler_->set_generation(generations.own + 1);
}

void ActionExecutor::act() {
  scheduler::Actions& actions = scheduler_->actions();
  for (const scheduler::Actions::Message& message : std::exchange(actions.messages, {}))
    say_at(message.level, message.text);
  for (const scheduler::Attempt& attempt : actions.begun) scribe_->write_began(attempt);
  actions.begun.clear();
  for (const scheduler::Attempt& attempt : actions.settled) {
    scribe_->write_ended(attempt);
    if (attempt.disposition != scheduler::Disposition::done) tell(attempt);
  }
  attempts_ += std::ssize(actions.settled);
  actions.settled.clear();

  for (const scheduler::Actions::Unfit& unfit : std::exchange(actions.unfit, {})) {
    scribe_->mark({unfit.task}, store::TaskState::failed, unfit.reason, generations_.own + 1);
  }
  const auto mark = [&](std::vector<TaskId>& tasks, store::TaskState state, store::Generation generation) {
    if (!tasks.empty()) scribe_->mark(std::exchange(tasks, {}), state, {}, generation);
  };
  mark(actions.requeued, store::TaskState::pending, generations_.own + 1);
  // These follow from what any run did, and must outrank the listing by any run.
  mark(actions.blocked, store::TaskState::blocked, generations_.latest + 1);
  mark(actions.restored, store::TaskState::done, generations_.latest + 1);

  for (const TaskId reading : std::exchange(actions.to_expand, {})) read(reading);
  if (!preparing_ && !actions.to_prepare.empty()) prepare();
}

void ActionExecutor::tell(const scheduler::Attempt& attempt) {
  const report::Ended& ended = attempt.ended;
  if (ended.ending == protocol::Ending::interrupted) return;
  const bool final = attempt.disposition == scheduler::Disposition::failed;
  std::int64_t& told = final ? told_failures_ : told_repeats_;
  if (++told > kMostTold) return;
  const TaskId task = attempt.id.task;
  const graph::TaskCatalog& catalog = graph_->catalog();
  std::string text =
      fmt::format("{} {}on {}: {}", printable(catalog.name(task)), final ? "failed " : "",
                  printable(settings_->nodes[index_of(attempt.node)].name), printable(ended.reason));
  if (!final && ended.reason.find("queued again") == std::string::npos) text += "; queued again";
  if (final && ended.log.kind == protocol::LogLocation::Kind::standard) {
    text += "\n  log: " +
            printable(disk_->full_path(protocol::log_path(catalog.step(task.step).name, catalog.item(task))));
  }
  say_at(final ? log::Level::error : log::Level::warning, text);
  if (told == kMostTold) {
    log::info(final ? "Further failures are not listed here; `packrun status` groups them by cause"
                    : "Further repeats are not listed here; `packrun why` gives a task's attempts");
  }
}

void ActionExecutor::prepare() {
  // Few enough to start soon on a slow file system, and enough to put the large inputs first.
  constexpr std::size_t kBatch = 512;
  struct Job {
    TaskId task;
    Hash parents = 0;
    resume::TaskFiles files;
    Bytes input;
  };
  std::vector<Job> jobs;
  std::vector<std::pair<std::string, std::string>> lists;
  const graph::TaskCatalog& catalog = graph_->catalog();
  for (auto& queue = scheduler_->actions().to_prepare; !queue.empty() && jobs.size() < kBatch;
       queue.pop_front()) {
    const TaskId task = queue.front();
    Job& job = jobs.emplace_back(Job{task, graph_->parents_stamp(task)});
    if (!workflow_->step(task.step).command.inputs.empty()) job.files = files_.files_of(catalog, task);
    if (!graph_->gathers(task.step) || !lists_.insert(graph_->gathered_key(task)).second) continue;
    std::string text;
    for (const TaskId parent : graph_->gathered(task)) {
      text.append(catalog.step(parent.step).name).append("\t").append(catalog.item(parent)).append("\n");
    }
    const std::string path = scheduler_->gather_path(task);
    lists.emplace_back(path.substr(path.rfind(list_prefix(settings_->run))), std::move(text));
  }

  preparing_ = true;
  errands_->run(
      IoQueue::files,
      [disk = disk_, jobs = std::move(jobs), lists = std::move(lists)]() mutable {
        for (const auto& [path, text] : lists) {
          const std::unique_ptr<store::AppendFile> file = disk->create(path);
          file->append(text);
          file->close();
        }
        for (Job& job : jobs) {
          if (job.files.inputs.empty()) continue;
          job.input = fingerprint_inputs(job.files.inputs, job.files.outputs, ReadContents::no).size;
        }
        return std::move(jobs);
      },
      [this](std::vector<Job>&& done) {
        preparing_ = false;
        for (const Job& job : done) scheduler_->prepared(job.task, job.parents, job.input);
      });
}

void ActionExecutor::remove_lists() {
  const std::string prefix = list_prefix(settings_->run);
  for (const std::string& name : disk_->list(kListFolder)) {
    const std::string path = fmt::format("{}/{}", kListFolder, name);
    if (path.starts_with(prefix)) disk_->remove(path);
  }
}

void ActionExecutor::read(TaskId reading) {
  using Outcome = std::variant<std::vector<workflow::Item>, UserError>;
  const graph::TaskCatalog& catalog = graph_->catalog();
  errands_->run(
      IoQueue::files,
      [workflow = workflow_, set = catalog.step(reading.step).expands.value(), parent = catalog.item(reading),
       variables = catalog.variables(reading), recorded = resume_->recorded_items(reading)]() -> Outcome {
        try {
          return recorded ? *recorded : workflow::read_deferred(*workflow, set, parent, variables);
        } catch (const UserError& error) {
          return error;
        }
      },
      [this, reading](Outcome&& outcome) {
        if (graph_->phase(reading) != graph::TaskPhase::running) return;
        try {
          if (const auto* error = std::get_if<UserError>(&outcome)) throw UserError(*error);
          finish_reading(reading, std::get<std::vector<workflow::Item>>(outcome));
        } catch (const UserError& error) {
          fail_reading(reading, error);
        }
      });
}

void ActionExecutor::finish_reading(TaskId reading, const std::vector<workflow::Item>& items) {
  const graph::TaskCatalog& catalog = graph_->catalog();
  const SetId set = catalog.step(reading.step).expands.value();
  // A resource value in a column can be wrong, and it is better to learn that before any task exists.
  for (const workflow::Step& step : workflow_->steps) {
    if (step.item_resources.empty() || step.each != std::vector{set}) continue;
    for (const workflow::Item& item : items) {
      Variables variables = catalog.variables(reading);
      variables.emplace_back(workflow_->set(set).name, item.id);
      variables.insert(variables.end(), item.variables.begin(), item.variables.end());
      workflow::declared_resources(*workflow_, step, variables);
    }
  }
  const std::vector<graph::TaskRange> spans = graph_->expand(reading, items);
  resume_->introduce(spans);
  graph_->finish(reading, 0);
  scribe_->write_listing(*resume_, spans, generations_.own);
  journal_->append(record::ItemsRead{generations_.own, workflow_->set(set).name, catalog.item(reading),
                                     workflow_->set(set).source_text, graph_->parents_stamp(reading),
                                     resume::portable_items(*workflow_, set, items)});
  add(spans);
}

void ActionExecutor::add(const std::vector<graph::TaskRange>& spans) {
  scheduler_->add(spans);
  resume::restore_retry_state(*scheduler_, model_, *resume_, spans);
  if (on_added) on_added(spans);
}

void ActionExecutor::fail_reading(TaskId reading, const UserError& error) {
  if (++told_failures_ <= kMostTold) {
    for (const Diagnostic& diagnostic : error.diagnostics()) {
      log::error(fmt::format("{} could not be read: {}", printable(graph_->catalog().name(reading)),
                             to_string(diagnostic)));
    }
  }
  graph_->fail(reading);
  scribe_->mark({reading}, store::TaskState::failed, error.diagnostics().front().problem,
                generations_.own + 1);
}

}  // namespace packrun::controller
