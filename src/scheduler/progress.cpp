// What the scheduler can tell of the work that remains.
#include <fmt/core.h>

#include <algorithm>

#include "packrun/base/text.h"
#include "packrun/scheduler/scheduler.h"

namespace packrun::scheduler {
namespace {

PendingStep time_holdup(const workflow::Step& step, StepId id, const DurationForecast& forecast,
                        bool fits_a_job) {
  const Duration expected = forecast.declared.value_or(forecast.learned.value_or(Duration{}));
  PendingStep holdup{.step = id, .reason = graph::PendingReason::time};
  if (forecast.at_least > expected) {
    holdup.detail = fmt::format("takes more than {}", to_string(forecast.at_least));
  } else if (expected > Duration{}) {
    holdup.detail = fmt::format("takes about {}", to_string(expected));
  } else {
    holdup.detail = "the job is about to end";
  }
  if (!fits_a_job) holdup.limit_needed = Deadline::limit_for(step.command, forecast);
  return holdup;
}

}  // namespace

void Scheduler::estimate_steps() {
  const graph::TaskCatalog& catalog = graph_->catalog();
  // A step that nothing is known of may be the longest, so it is treated as that.
  std::optional<Duration> longest;
  std::vector<std::optional<Duration>> known;
  for (std::size_t i = 0; i < workflow().steps.size(); ++i) {
    const std::optional<Duration> declared = workflow().steps[i].resources.time;
    known.push_back(declared ? declared : model_->mean_duration(id_at<StepId>(i)));
    longest = std::max(longest, known.back());
  }
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    steps_[i].tail = {};
    if (i < known.size()) steps_[i].typical = known[i].value_or(longest.value_or(std::chrono::seconds{1}));
  }
  for (auto id = catalog.order().rbegin(); id != catalog.order().rend(); ++id) {
    const StepState& state = steps_[index_of(*id)];
    for (const StepId parent : catalog.step(*id).after) {
      Duration& tail = steps_[index_of(parent)].tail;
      tail = std::max(tail, state.typical + state.tail);
    }
  }
}

ResourceRequest Scheduler::typical_ask(StepId id) {
  for (ReadyQueue* lane : lanes_.listed()) {
    if (lane->step != id) continue;
    for (const Place place : {Place::lane, Place::unclaimed}) {
      if (const auto task = front(*lane, place)) return request_of(*lane, *task).ask;
    }
  }
  const workflow::DeclaredResources& needs = step(id).resources;
  const Budget budget = model_->budget(id, needs, {});
  return {needs.cpus, budget.memory, budget.share, needs.gpus, needs.gpu_memory.value_or(Bytes{})};
}

graph::Backlog Scheduler::backlog() {
  graph::Backlog all = count_backlog(*graph_, *model_);
  for (std::size_t i = 0; i < all.size(); ++i) {
    const std::int64_t with_peer = std::min(steps_[i].with_peer, all[i].ready);
    all[i].ready -= with_peer;
    all[i].running += with_peer;
    if (all[i].ready == 0) continue;
    const ResourceRequest ask = typical_ask(id_at<StepId>(i));
    all[i].typical = {ask.cpus, ask.memory, ask.gpus};
  }
  return all;
}

graph::Backlog count_backlog(const graph::TaskGraph& graph, const UsageEstimator& model) {
  const graph::TaskCatalog& catalog = graph.catalog();
  graph::Backlog all;
  for (const workflow::Step& step : catalog.workflow().steps) {
    const auto id = id_at<StepId>(all.size());
    graph::StepBacklog& counts = all.emplace_back(graph::StepBacklog{
        .waiting = graph.count(id, graph::TaskPhase::waiting),
        .ready = graph.count(id, graph::TaskPhase::ready),
        .running =
            graph.count(id, graph::TaskPhase::running) + graph.count(id, graph::TaskPhase::provisional),
        .done = graph.count(id, graph::TaskPhase::done),
        .failed = graph.count(id, graph::TaskPhase::failed),
        .blocked = graph.count(id, graph::TaskPhase::blocked),
        .typical = {step.resources.cpus, model.budget(id, step.resources, {}).memory, step.resources.gpus},
        .duration = step.resources.time ? step.resources.time : model.mean_duration(id)});
    // A reading that is still to come stands for the tasks that it will bring.
    for (const SetId set : catalog.step(id).sets) {
      if (!catalog.workflow().set(set).deferred) continue;
      for (const graph::TaskPhase progress :
           {graph::TaskPhase::waiting, graph::TaskPhase::ready, graph::TaskPhase::running}) {
        counts.expansions += graph.count(catalog.expansion_of(set), progress);
      }
    }
  }
  return all;
}

bool Scheduler::expects_work() const {
  const graph::Backlog all = count_backlog(*graph_, *model_);
  for (std::size_t i = 0; i < all.size(); ++i) {
    const auto id = id_at<StepId>(i);
    const workflow::DeclaredResources& needs = step(id).resources;
    const ResourceRequest ask{.cpus = needs.cpus, .gpus = needs.gpus};
    if (all[i].waiting + all[i].expansions > 0 && may_run(id) &&
        rooms_.largest_memory(ask, ResourcePool::Among::usable) >= needs.memory.value_or(Bytes{})) {
      return true;
    }
  }
  return false;
}

std::optional<PendingStep> Scheduler::holdup_of(ReadyQueue& lane, Instant now) {
  std::optional<TaskId> task = front(lane, Place::lane);
  if (!task) task = front(lane, Place::unclaimed);
  if (!task) return std::nullopt;
  const workflow::Step& home = step(lane.step);
  const TaskRequest& request = request_of(lane, *task);
  const ResourceRequest& ask = request.ask;
  using Cause = graph::PendingReason;
  const auto because = [&](Cause cause, std::string detail) {
    return PendingStep{lane.step, cause, std::move(detail)};
  };

  if (const auto fit = deadline_.fit(home.command, request.forecast, now); fit != Deadline::Fit::fits) {
    return time_holdup(home, lane.step, request.forecast, fit == Deadline::Fit::not_in_this_job);
  }
  if (!(rooms_.largest_memory(ask, ResourcePool::Among::usable) >= ask.memory)) {
    return because(Cause::other_job, "no node that is left in this job can run it");
  }
  for (const workflow::CounterUse& use : home.uses) {
    if (counters_used_[use.limit] + use.count <= counters_held_[use.limit]) continue;
    const workflow::Limit& limit = workflow().limits[use.limit];
    return because(Cause::counter,
                   fmt::format("needs {} of `{}`, whose {} are in use", use.count, limit.name, limit.count));
  }
  const StepState& state = steps_[index_of(lane.step)];
  if (state.starting || (state.last_start && now < *state.last_start + home.stagger)) {
    return because(Cause::stagger, fmt::format("its tasks start {} apart", to_string(home.stagger)));
  }
  const Resources free = rooms_.most_free();
  if (ask.gpus > 0 && (free.gpus < ask.gpus || ask.gpu_memory > Bytes{})) {
    return because(Cause::gpu, fmt::format("needs {}; the job's {} are in use", count_of(ask.gpus, "GPU"),
                                           rooms_.total().gpus));
  }
  if (free.cpus < ask.cpus) {
    return because(Cause::cpus, fmt::format("needs {}; the most free on any node is {}",
                                            count_of(ask.cpus, "CPU"), free.cpus));
  }
  return because(Cause::memory, fmt::format("needs {}; the most free on any node with a free CPU is {}",
                                            ask.share ? "its CPUs' share of memory" : to_string(ask.memory),
                                            to_string(free.memory)));
}

std::vector<PendingStep> Scheduler::pending_steps(Instant now) {
  std::vector<std::optional<PendingStep>> by_step(workflow().steps.size());
  const auto offer = [&](PendingStep holdup) {
    std::optional<PendingStep>& known = by_step[index_of(holdup.step)];
    // "Longer than a whole job" is said only of a step that has no other task to run.
    if (!known ||
        (known->limit_needed && (!holdup.limit_needed || holdup.limit_needed > known->limit_needed))) {
      known = std::move(holdup);
    }
  };
  for (ReadyQueue* lane : lanes_.listed()) {
    if (auto holdup = holdup_of(*lane, now)) offer(std::move(*holdup));
  }
  std::vector<PendingStep> all;
  for (std::size_t i = 0; i < by_step.size(); ++i) {
    const auto id = id_at<StepId>(i);
    const StepState& state = steps_[i];
    if (graph_->count(id, graph::TaskPhase::ready) <= state.with_peer) continue;
    if (!state.late.empty()) offer(time_holdup(step(id), id, state.latest, state.late_fits_a_job));
    if (state.parked && !by_step[i])
      offer({id, graph::PendingReason::other_job, "needs a job of another shape"});
    if (by_step[i]) all.push_back(std::move(*by_step[i]));
  }
  return all;
}

std::optional<Duration> Scheduler::eta(Instant now) {
  const graph::Backlog all = count_backlog(*graph_, *model_);
  if (std::none_of(all.begin(), all.end(),
                   [](const graph::StepBacklog& each) { return each.duration.has_value(); })) {
    return std::nullopt;
  }
  estimate_steps();
  double work = 0;  // In seconds of the whole job.
  Duration chain{};
  for (std::size_t i = 0; i < all.size(); ++i) {
    const std::int64_t unstarted = all[i].waiting + all[i].ready + all[i].expansions;
    if (unstarted == 0) continue;
    const workflow::Step& home = workflow().steps[i];
    const double seconds = to_seconds(steps_[i].typical);
    double each = seconds * std::min(rooms_.share_of(typical_ask(id_at<StepId>(i))), 1.0);
    for (const workflow::CounterUse& use : home.uses) {
      each = std::max(each, seconds * use.count / workflow().limits[use.limit].count);
    }
    work += static_cast<double>(unstarted) * std::max(each, to_seconds(home.stagger));
    chain = std::max(chain, steps_[i].typical + steps_[i].tail);
  }
  for (const SlotId id : slots_.ids()) {
    const Slot& slot = slots_.at(id);
    if (slot.queue.empty()) continue;
    const StepState& state = steps_[index_of(slot.lane->step)];
    const Duration left = std::max(state.typical - (now - slot.since), state.typical / 10);
    work += to_seconds(left) * rooms_.share_of(slot.ask);
    chain = std::max(chain, left + state.tail);
  }
  return std::max(from_seconds(work), chain);
}

}  // namespace packrun::scheduler
