#include "teamwork.h"

#include <fmt/core.h>

#include "packrun/base/log.h"
#include "recall.h"

namespace packrun {
namespace {

using namespace std::chrono_literals;

constexpr Duration kBetweenWishes = 20ms;
constexpr Duration kBetweenReleases = 500ms;

}  // namespace

Teamwork::Teamwork(Membership& membership, Work& work, const Workflow& workflow)
    : membership_(&membership), work_(&work), workflow_(&workflow), counters_(workflow.limits.size()) {
  if (membership.book().sole() != membership.self().run) {
    sharing_ = true;
    work.scheduler().share();
    on_holders(membership.book().held());
  }
  work.on_added = [this](const std::vector<Span>& spans) { on_added(spans); };
  membership.listen(work.history(), {[this](Record&& record) { on_record(std::move(record)); },
                                     [this](const std::vector<TaskNames>& tasks) { on_holders(tasks); }});
}

bool Teamwork::is_open_to_peers(TaskId task) const {
  return work_->graph().progress(task) <= Progress::ready;
}

void Teamwork::on_record(Record&& record) {
  if (const auto* began = std::get_if<record::Began>(&record)) {
    on_launch(began->launch, nullptr, record);
  } else if (const auto* ended = std::get_if<record::Ended>(&record)) {
    on_launch(ended->launch, ended, record);
  } else if (const auto* marked = std::get_if<record::Marked>(&record)) {
    on_marked(*marked);
  } else if (auto* read = std::get_if<record::ItemsRead>(&record)) {
    on_items(std::move(*read));
  }
}

void Teamwork::on_launch(const record::Launch& launch, const record::Ended* ended, Record& record) {
  Graph& graph = work_->graph();
  if (launch.step >= workflow_->steps.size()) return;
  const StepId step{launch.step};
  const std::string& name = workflow_->step(step).name();
  const std::optional<TaskId> task = graph.catalog().find(step, launch.item);
  if (!task) {
    early_[{name, launch.item}].records.push_back(record);
    return;
  }
  if (!is_open_to_peers(*task)) return;

  const Needs needs = graph.catalog().needs(*task);
  Observation seen{
      .input = launch.fingerprint.inputs.size, .budget = launch.budget, .declared = needs.memory};
  if (ended != nullptr) {
    seen.ending = ended->ending;
    seen.peak = ended->peak;
    seen.elapsed = ended->elapsed;
    work_->model().observe(step, seen);
  }
  if (ended != nullptr && ended->state != TaskState::pending) {
    ended->state == TaskState::done
        ? graph.finish(*task, stamp_of(name, launch.item, launch.generation, launch.number))
        : graph.fail(*task);
    pasts_.erase(*task);
    return work_->scheduler().set_holder(*task, Holder::nobody);
  }
  Past& past = pasts_[*task];
  extend_past(past, work_->model(), step, needs, seen, launch.gpu_budget);
  if (seen.ending == Ending::failed || seen.ending == Ending::timed_out) ++past.failures;
  work_->scheduler().recall(*task, launch.number, past);
}

void Teamwork::on_marked(const record::Marked& marked) {
  Catalog& catalog = work_->graph().catalog();
  const std::optional<StepId> step = catalog.find_stage(marked.step);
  if (!step) return;
  const bool failed_reading = catalog.stage(*step).reads && marked.state == TaskState::failed;
  if (!failed_reading && !catalog.stage(*step).grows) return;
  for (const std::string& item : marked.items) {
    if (const std::optional<TaskId> task = catalog.find(*step, item)) {
      if (failed_reading && is_open_to_peers(*task)) work_->graph().fail(*task);
    } else if (marked.state != TaskState::blocked) {
      Early& early = early_[{marked.step, item}];
      early.state = marked.state;
      early.may_stay_done = marked.reason == kParentsChanged;
    }
  }
}

void Teamwork::on_items(record::ItemsRead&& read) {
  Graph& graph = work_->graph();
  Catalog& catalog = graph.catalog();
  const std::optional<StepId> step = catalog.find_stage("items." + read.set);
  if (!step) return;
  const std::optional<TaskId> reading = catalog.find(*step, read.parent);
  if (!reading) {
    Early& early = early_[{catalog.stage(*step).name, read.parent}];
    early.records.emplace_back(std::move(read));
    return;
  }
  if (!is_open_to_peers(*reading)) return;
  const SetId set = catalog.stage(*step).reads.value();
  const std::vector<Span> spans =
      graph.expand(*reading, placed_items(*workflow_, set, std::move(read.items)));
  for (const Span& span : spans) {
    for (TaskId task{span.step, span.begin}; task.index < span.end; ++task.index) {
      const auto early = early_.find({catalog.stage(span.step).name, catalog.item(task)});
      const bool heard = early != early_.end();
      work_->resume().introduce_as(task, heard ? early->second.state : TaskState::pending,
                                   heard && early->second.may_stay_done);
    }
  }
  graph.finish(*reading, 0);
  work_->add(spans);
}

void Teamwork::on_added(const std::vector<Span>& spans) {
  const Catalog& catalog = work_->graph().catalog();
  if (!sharing_ && early_.empty()) return;
  for (const Span& span : spans) {
    for (TaskId task{span.step, span.begin}; task.index < span.end; ++task.index) {
      const std::string item = catalog.item(task);
      update_holder(task, item);
      if (auto early = early_.extract({catalog.stage(span.step).name, item})) {
        for (Record& record : early.mapped().records) on_record(std::move(record));
      }
    }
  }
}

void Teamwork::update_holder(TaskId task, std::string_view item) {
  const auto holder = membership_->book().holder(work_->graph().catalog().stage(task.step).name, item);
  const Holder taken_by = holder == membership_->self().run ? Holder::self : Holder::peer;
  work_->scheduler().set_holder(task, holder ? taken_by : Holder::nobody);
}

void Teamwork::on_holders(const std::vector<TaskNames>& tasks) {
  Catalog& catalog = work_->graph().catalog();
  for (const TaskNames& names : tasks) {
    const std::optional<StepId> step = catalog.find_stage(names.step);
    for (const std::string& item : names.items) {
      if (const auto task = step ? catalog.find(*step, item) : std::nullopt) update_holder(*task, item);
    }
  }
}

Claim Teamwork::claim_of(Claim::Kind kind, const Holdings& holdings) const {
  const Catalog& catalog = work_->graph().catalog();
  Claim claim{.kind = kind, .counters = holdings.counters};
  for (const TaskId task : holdings.tasks) {
    const std::string& step = catalog.stage(task.step).name;
    if (claim.tasks.empty() || claim.tasks.back().step != step) claim.tasks.push_back({step});
    claim.tasks.back().items.push_back(catalog.item(task));
  }
  return claim;
}

void Teamwork::set_counters(std::vector<int> counters) {
  counters_ = counters;
  work_->scheduler().set_counters(std::move(counters));
}

Instant Teamwork::advance(Instant now) {
  const ClaimBook& book = membership_->book();
  if (is_alone()) {
    content_at_ = now;
    return Instant::max();
  }
  if (!membership_->can_propose()) return Instant::max();
  if (!sharing_) {
    sharing_ = true;
    const Holdings kept = work_->scheduler().share();
    counters_ = kept.counters;
    owed_ = claim_of(Claim::Kind::share, kept);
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
    membership_->propose({.kind = Claim::Kind::own}, [this](bool won) {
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

void Teamwork::release_surplus(Instant now) {
  next_surplus_ = now + kBetweenReleases;
  const Holdings spare = work_->scheduler().surplus(now);
  if (spare.tasks.empty() && spare.counters == counters_) return;
  for (const TaskId task : spare.tasks) work_->scheduler().set_holder(task, Holder::nobody);
  set_counters(spare.counters);
  owed_ = claim_of(Claim::Kind::release, spare);
}

void Teamwork::take(Instant now) {
  const ClaimBook& book = membership_->book();
  next_wish_ = now + kBetweenWishes;
  std::vector<int> available;
  for (const Limit& limit : workflow_->limits) {
    available.push_back(limit.count - book.counter_held_by_others(available.size(), membership_->self().run));
  }
  const Holdings wished = work_->scheduler().wish(available, static_cast<int>(book.size()), now);
  if (wished.tasks.empty() && wished.counters == counters_) {
    content_at_ = now;
    return;
  }
  content_at_.reset();
  membership_->propose(claim_of(Claim::Kind::take, wished), [this, counters = wished.counters](bool won) {
    if (won) set_counters(counters);
    if (!won) next_wish_ = {};
  });
}

}  // namespace packrun
