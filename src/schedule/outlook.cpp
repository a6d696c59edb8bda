// What the scheduler can tell of the work that remains.
#include <fmt/core.h>

#include <algorithm>

#include "packrun/base/text.h"
#include "packrun/schedule/scheduler.h"

namespace packrun {
namespace {

Holdup time_holdup(const Step& step, StepId id, const Forecast& forecast, bool fits_a_job) {
  const Duration expected = forecast.declared.value_or(forecast.learned.value_or(Duration{}));
  Holdup holdup{.step = id, .cause = Holdup::Cause::time};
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
  const Catalog& catalog = graph_->catalog();
  // A step that nothing is known of may be the longest, so it is treated as that.
  std::optional<Duration> longest;
  std::vector<std::optional<Duration>> known;
  for (std::size_t i = 0; i < workflow().steps.size(); ++i) {
    const std::optional<Duration> declared = workflow().steps[i].needs.time;
    known.push_back(declared ? declared : model_->mean_duration(id_at<StepId>(i)));
    longest = std::max(longest, known.back());
  }
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    steps_[i].tail = {};
    if (i < known.size()) steps_[i].typical = known[i].value_or(longest.value_or(std::chrono::seconds{1}));
  }
  for (auto id = catalog.order().rbegin(); id != catalog.order().rend(); ++id) {
    const StepState& state = steps_[index_of(*id)];
    for (const StepId parent : catalog.stage(*id).after) {
      Duration& tail = steps_[index_of(parent)].tail;
      tail = std::max(tail, state.typical + state.tail);
    }
  }
}

Ask Scheduler::typical_ask(StepId id) {
  for (Lane* lane : lanes_.listed()) {
    if (lane->step != id) continue;
    for (const Place place : {Place::lane, Place::unclaimed}) {
      if (const auto task = front(*lane, place)) return request_of(*lane, *task).ask;
    }
  }
  const Needs& needs = step(id).needs;
  const Budget budget = model_->budget(id, needs, {});
  return {needs.cpus, budget.memory, budget.share, needs.gpus, needs.gpu_memory.value_or(Bytes{})};
}

Backlog Scheduler::backlog() {
  Backlog all = count_backlog(*graph_, *model_);
  for (std::size_t i = 0; i < all.size(); ++i) {
    const std::int64_t with_peer = std::min(steps_[i].with_peer, all[i].ready);
    all[i].ready -= with_peer;
    all[i].running += with_peer;
    if (all[i].ready == 0) continue;
    const Ask ask = typical_ask(id_at<StepId>(i));
    all[i].typical = {ask.cpus, ask.memory, ask.gpus};
  }
  return all;
}

Backlog count_backlog(const Graph& graph, const Model& model) {
  const Catalog& catalog = graph.catalog();
  Backlog all;
  for (const Step& step : catalog.workflow().steps) {
    const auto id = id_at<StepId>(all.size());
    StepBacklog& counts = all.emplace_back(
        StepBacklog{.waiting = graph.count(id, Progress::waiting),
                    .ready = graph.count(id, Progress::ready),
                    .running = graph.count(id, Progress::running) + graph.count(id, Progress::provisional),
                    .done = graph.count(id, Progress::done),
                    .failed = graph.count(id, Progress::failed),
                    .blocked = graph.count(id, Progress::blocked),
                    .typical = {step.needs.cpus, model.budget(id, step.needs, {}).memory, step.needs.gpus},
                    .duration = step.needs.time ? step.needs.time : model.mean_duration(id)});
    // A reading that is still to come stands for the tasks that it will bring.
    for (const SetId set : catalog.stage(id).sets) {
      if (!catalog.workflow().set(set).deferred) continue;
      for (const Progress progress : {Progress::waiting, Progress::ready, Progress::running}) {
        counts.unlisted += graph.count(catalog.reader_of(set), progress);
      }
    }
  }
  return all;
}

bool Scheduler::expects_work() const {
  const Backlog all = count_backlog(*graph_, *model_);
  for (std::size_t i = 0; i < all.size(); ++i) {
    const auto id = id_at<StepId>(i);
    const Needs& needs = step(id).needs;
    const Ask ask{.cpus = needs.cpus, .gpus = needs.gpus};
    if (all[i].waiting + all[i].unlisted > 0 && may_run(id) &&
        rooms_.largest_memory(ask, Rooms::Among::usable) >= needs.memory.value_or(Bytes{})) {
      return true;
    }
  }
  return false;
}

std::optional<Holdup> Scheduler::holdup_of(Lane& lane, Instant now) {
  std::optional<TaskId> task = front(lane, Place::lane);
  if (!task) task = front(lane, Place::unclaimed);
  if (!task) return std::nullopt;
  const Step& home = step(lane.step);
  const Request& request = request_of(lane, *task);
  const Ask& ask = request.ask;
  using Cause = Holdup::Cause;
  const auto because = [&](Cause cause, std::string detail) {
    return Holdup{lane.step, cause, std::move(detail)};
  };

  if (const auto fit = deadline_.fit(home.command, request.forecast, now); fit != Deadline::Fit::fits) {
    return time_holdup(home, lane.step, request.forecast, fit == Deadline::Fit::not_in_this_job);
  }
  if (!(rooms_.largest_memory(ask, Rooms::Among::usable) >= ask.memory)) {
    return because(Cause::other_job, "no node that is left in this job can run it");
  }
  for (const CounterUse& use : home.uses) {
    if (counters_used_[use.limit] + use.count <= counters_held_[use.limit]) continue;
    const Limit& limit = workflow().limits[use.limit];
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

std::vector<Holdup> Scheduler::holdups(Instant now) {
  std::vector<std::optional<Holdup>> by_step(workflow().steps.size());
  const auto offer = [&](Holdup holdup) {
    std::optional<Holdup>& known = by_step[index_of(holdup.step)];
    // "Longer than a whole job" is said only of a step that has no other task to run.
    if (!known ||
        (known->limit_needed && (!holdup.limit_needed || holdup.limit_needed > known->limit_needed))) {
      known = std::move(holdup);
    }
  };
  for (Lane* lane : lanes_.listed()) {
    if (auto holdup = holdup_of(*lane, now)) offer(std::move(*holdup));
  }
  std::vector<Holdup> all;
  for (std::size_t i = 0; i < by_step.size(); ++i) {
    const auto id = id_at<StepId>(i);
    const StepState& state = steps_[i];
    if (graph_->count(id, Progress::ready) <= state.with_peer) continue;
    if (!state.late.empty()) offer(time_holdup(step(id), id, state.latest, state.late_fits_a_job));
    if (state.parked && !by_step[i]) offer({id, Holdup::Cause::other_job, "needs a job of another shape"});
    if (by_step[i]) all.push_back(std::move(*by_step[i]));
  }
  return all;
}

std::optional<Duration> Scheduler::eta(Instant now) {
  const Backlog all = count_backlog(*graph_, *model_);
  if (std::none_of(all.begin(), all.end(),
                   [](const StepBacklog& each) { return each.duration.has_value(); })) {
    return std::nullopt;
  }
  estimate_steps();
  double work = 0;  // In seconds of the whole job.
  Duration chain{};
  for (std::size_t i = 0; i < all.size(); ++i) {
    const std::int64_t unstarted = all[i].waiting + all[i].ready + all[i].unlisted;
    if (unstarted == 0) continue;
    const Step& home = workflow().steps[i];
    const double seconds = to_seconds(steps_[i].typical);
    double each = seconds * std::min(rooms_.share_of(typical_ask(id_at<StepId>(i))), 1.0);
    for (const CounterUse& use : home.uses) {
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

}  // namespace packrun
