#include "controller/work_sharing.h"

#include <fmt/core.h>

#include "packrun/base/log.h"
#include "packrun/resume/retry_state.h"

namespace packrun::controller {
namespace {

using namespace std::chrono_literals;

constexpr Duration kBetweenWishes = 20ms;
constexpr Duration kBetweenReleases = 500ms;

}  // namespace

WorkSharing::WorkSharing(multijob::Membership& membership, ActionExecutor& work,
                         const workflow::Workflow& workflow)
    : membership_(&membership), work_(&work), workflow_(&workflow), counters_(workflow.limits.size()) {
  if (membership.claims().sole() != membership.self().run) {
    sharing_ = true;
    work.scheduler().share();
    on_holders(membership.claims().held());
  }
  work.on_added = [this](const std::vector<graph::TaskRange>& spans) { on_added(spans); };
  membership.listen(work.history(),
                    {[this](store::Record&& record) { on_record(std::move(record)); },
                     [this](const std::vector<multijob::TaskNames>& tasks) { on_holders(tasks); }});
}

bool WorkSharing::is_open_to_peers(TaskId task) const {
  return work_->graph().phase(task) <= graph::TaskPhase::ready;
}

void WorkSharing::on_record(store::Record&& record) {
  if (const auto* began = std::get_if<record::Began>(&record)) {
    on_launch(began->start, nullptr, record);
  } else if (const auto* ended = std::get_if<record::Ended>(&record)) {
    on_launch(ended->start, ended, record);
  } else if (const auto* marked = std::get_if<record::Marked>(&record)) {
    on_marked(*marked);
  } else if (auto* read = std::get_if<record::ItemsRead>(&record)) {
    on_items(std::move(*read));
  }
}

void WorkSharing::on_launch(const record::AttemptStart& launch, const record::Ended* ended,
                            store::Record& record) {
  graph::TaskGraph& graph = work_->graph();
  if (launch.step >= workflow_->steps.size()) return;
  const StepId step{launch.step};
  const std::string& name = workflow_->step(step).name();
  const std::optional<TaskId> task = graph.catalog().find(step, launch.item);
  if (!task) {
    early_[{name, launch.item}].records.push_back(record);
    return;
  }
  if (!is_open_to_peers(*task)) return;

  const workflow::DeclaredResources needs = graph.catalog().declared_resources(*task);
  scheduler::Observation seen{
      .input = launch.fingerprint.inputs.size, .budget = launch.budget, .declared = needs.memory};
  if (ended != nullptr) {
    seen.ending = ended->ending;
    seen.peak = ended->peak;
    seen.elapsed = ended->elapsed;
    work_->model().observe(step, seen);
  }
  if (ended != nullptr && ended->state != store::TaskState::pending) {
    ended->state == store::TaskState::done
        ? graph.finish(*task, graph::result_stamp(name, launch.item, launch.generation, launch.number))
        : graph.fail(*task);
    pasts_.erase(*task);
    return work_->scheduler().set_claimant(*task, scheduler::Claimant::nobody);
  }
  scheduler::RetryState& past = pasts_[*task];
  resume::update_retry_state(past, work_->model(), step, needs, seen, launch.gpu_budget);
  if (seen.ending == protocol::Ending::failed || seen.ending == protocol::Ending::timed_out) ++past.failures;
  work_->scheduler().restore_attempts(*task, launch.number, past);
}

void WorkSharing::on_marked(const record::Marked& marked) {
  graph::TaskCatalog& catalog = work_->graph().catalog();
  const std::optional<StepId> step = catalog.find_step(marked.step);
  if (!step) return;
  const bool failed_reading = catalog.step(*step).expands && marked.state == store::TaskState::failed;
  if (!failed_reading && !catalog.step(*step).grows) return;
  for (const std::string& item : marked.items) {
    if (const std::optional<TaskId> task = catalog.find(*step, item)) {
      if (failed_reading && is_open_to_peers(*task)) work_->graph().fail(*task);
    } else if (marked.state != store::TaskState::blocked) {
      Early& early = early_[{marked.step, item}];
      early.state = marked.state;
      early.may_stay_done = marked.reason == resume::kParentsChanged;
    }
  }
}

void WorkSharing::on_items(record::ItemsRead&& read) {
  graph::TaskGraph& graph = work_->graph();
  graph::TaskCatalog& catalog = graph.catalog();
  const std::optional<StepId> step = catalog.find_step("items." + read.set);
  if (!step) return;
  const std::optional<TaskId> reading = catalog.find(*step, read.parent);
  if (!reading) {
    Early& early = early_[{catalog.step(*step).name, read.parent}];
    early.records.emplace_back(std::move(read));
    return;
  }
  if (!is_open_to_peers(*reading)) return;
  const SetId set = catalog.step(*step).expands.value();
  const std::vector<graph::TaskRange> spans =
      graph.expand(*reading, resume::placed_items(*workflow_, set, std::move(read.items)));
  for (const graph::TaskRange& span : spans) {
    for (TaskId task{span.step, span.begin}; task.index < span.end; ++task.index) {
      const auto early = early_.find({catalog.step(span.step).name, catalog.item(task)});
      const bool heard = early != early_.end();
      work_->resume().introduce_as(task, heard ? early->second.state : store::TaskState::pending,
                                   heard && early->second.may_stay_done);
    }
  }
  graph.finish(*reading, 0);
  work_->add(spans);
}

void WorkSharing::on_added(const std::vector<graph::TaskRange>& spans) {
  const graph::TaskCatalog& catalog = work_->graph().catalog();
  if (!sharing_ && early_.empty()) return;
  for (const graph::TaskRange& span : spans) {
    for (TaskId task{span.step, span.begin}; task.index < span.end; ++task.index) {
      const std::string item = catalog.item(task);
      update_holder(task, item);
      if (auto early = early_.extract({catalog.step(span.step).name, item})) {
        for (store::Record& record : early.mapped().records) on_record(std::move(record));
      }
    }
  }
}

void WorkSharing::update_holder(TaskId task, std::string_view item) {
  const auto holder = membership_->claims().holder(work_->graph().catalog().step(task.step).name, item);
  const scheduler::Claimant taken_by =
      holder == membership_->self().run ? scheduler::Claimant::self : scheduler::Claimant::peer;
  work_->scheduler().set_claimant(task, holder ? taken_by : scheduler::Claimant::nobody);
}

void WorkSharing::on_holders(const std::vector<multijob::TaskNames>& tasks) {
  graph::TaskCatalog& catalog = work_->graph().catalog();
  for (const multijob::TaskNames& names : tasks) {
    const std::optional<StepId> step = catalog.find_step(names.step);
    for (const std::string& item : names.items) {
      if (const auto task = step ? catalog.find(*step, item) : std::nullopt) update_holder(*task, item);
    }
  }
}

multijob::Claim WorkSharing::claim_of(multijob::Claim::Kind kind, const scheduler::ClaimSet& holdings) const {
  const graph::TaskCatalog& catalog = work_->graph().catalog();
  multijob::Claim claim{.kind = kind, .counters = holdings.counters};
  for (const TaskId task : holdings.tasks) {
    const std::string& step = catalog.step(task.step).name;
    if (claim.tasks.empty() || claim.tasks.back().step != step) claim.tasks.push_back({step});
    claim.tasks.back().items.push_back(catalog.item(task));
  }
  return claim;
}

void WorkSharing::set_counters(std::vector<int> counters) {
  counters_ = counters;
  work_->scheduler().set_counters(std::move(counters));
}

Instant WorkSharing::advance(Instant now) {
  const multijob::ClaimTable& book = membership_->claims();
  if (is_alone()) {
    content_at_ = now;
    return Instant::max();
  }
  if (!membership_->can_propose()) return Instant::max();
  if (!sharing_) {
    sharing_ = true;
    const scheduler::ClaimSet kept = work_->scheduler().share();
    counters_ = kept.counters;
    owed_ = claim_of(multijob::Claim::Kind::share, kept);
    log::info("Another run has joined, and shares the work");
  }
  if (!owed_ && !book.sole() && now >= next_surplus_) release_surplus(now);
  if (owed_) {
    membership_->propose(*owed_, [this](bool won) {
      if (won) owed_.reset();
    });
  } else if (!membership_->is_caught_up() || book.sole()) {
    content_at_.reset();
  } else if (book.size() == 1) {
    content_at_.reset();
    membership_->propose({.kind = multijob::Claim::Kind::own}, [this](bool won) {
      sharing_ = !won;
      if (won) work_->scheduler().hold_everything();
    });
  } else if (now >= next_wish_) {
    take(now);
    return next_surplus_;
  } else {
    return next_wish_;
  }
  return Instant::max();
}

void WorkSharing::release_surplus(Instant now) {
  next_surplus_ = now + kBetweenReleases;
  const scheduler::ClaimSet spare = work_->scheduler().tasks_to_release(now);
  if (spare.tasks.empty() && spare.counters == counters_) return;
  for (const TaskId task : spare.tasks) work_->scheduler().set_claimant(task, scheduler::Claimant::nobody);
  set_counters(spare.counters);
  owed_ = claim_of(multijob::Claim::Kind::release, spare);
}

void WorkSharing::take(Instant now) {
  const multijob::ClaimTable& book = membership_->claims();
  next_wish_ = now + kBetweenWishes;
  std::vector<int> available;
  for (const workflow::Limit& limit : workflow_->limits) {
    available.push_back(limit.count - book.counter_held_by_others(available.size(), membership_->self().run));
  }
  const scheduler::ClaimSet wished =
      work_->scheduler().tasks_to_claim(available, static_cast<int>(book.size()), now);
  if (wished.tasks.empty() && wished.counters == counters_) {
    content_at_ = now;
    return;
  }
  content_at_.reset();
  membership_->propose(claim_of(multijob::Claim::Kind::take, wished),
                       [this, counters = wished.counters](bool won) {
                         if (won) set_counters(counters);
                         if (!won) next_wish_ = {};
                       });
}

}  // namespace packrun::controller
