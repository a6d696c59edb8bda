// From the lanes to the nodes.
#include <algorithm>
#include <cmath>
#include <map>

#include "packrun/scheduler/scheduler.h"

namespace packrun::scheduler {
namespace {

using namespace std::chrono_literals;

constexpr Duration kRankEvery = 250ms;
/// A slot's queue holds about this much work, which hides a round trip to the master.
constexpr Duration kQueuedWork = 50ms;
constexpr std::size_t kDeepestQueue = 512;
/// How long an idle persistent process keeps its room from others, while its step has work to come.
constexpr Duration kIdlePatience = 1s;

}  // namespace

void Scheduler::rank_lanes(Instant now) {
  const bool due = !ranked_at_ || now >= *ranked_at_ + kRankEvery;
  if (!due && !lanes_.unsorted()) return;
  if (due) {
    ranked_at_ = now;
    lanes_.unlist_empty();
    estimate_steps();
  }
  double work = 0;  // That is ready, in seconds of the whole job.
  for (ReadyQueue* lane : lanes_.listed()) {
    std::optional<TaskId> task = front(*lane, Place::lane);
    if (!task) task = front(*lane, Place::unclaimed);
    if (!task) continue;
    if (due) lane->request_for.reset();  // Nodes may have gone.
    const TaskRequest& request = request_of(*lane, *task);
    const StepState& state = steps_[index_of(lane->step)];
    const Duration own =
        std::max(request.forecast.declared.value_or(request.forecast.learned.value_or(state.typical)),
                 request.forecast.at_least);
    const double path = to_seconds(own + state.tail) + 1e-3;
    const double share = rooms_.share_of(request.ask);
    // A hint may be thirty times too high. So a step first sends one task ahead to test it, the one with
    // the least input, and its others take only room that nothing else wants.
    const bool untested = request.costly_guess && !request.forecast.learned;
    const auto input = static_cast<double>(input_of(*task).count());
    if (request.forecast.declared || request.forecast.learned) {
      work += to_seconds(own) * share * static_cast<double>(lane->tasks.size());
    }
    lane->rank = {request.ask.gpus > 0 ? 1.0 : 0.0, holds_back(*lane) ? -1.0 : (untested ? 1.0 : 0.0),
                  std::floor(std::log2(path)),      untested ? 0 : share,
                  lane->special ? 1.0 : 0.0,        path,
                  untested ? -input : input};
    // A wide task would otherwise wait until all narrower ones with longer chains are gone.
    lane->width_class = static_cast<std::size_t>(std::clamp(-std::log2(share), 0.0, kWidthClasses - 1.0));
    const std::int64_t long_ago = starts_ - 4 * std::max<std::int64_t>(busy_slots_, 8);
    const bool passed_over = lane->last_start < long_ago && last_as_wide_[lane->width_class] < long_ago;
    lane->urgent = !holds_back(*lane) && (lane->urgent || passed_over);
  }
  // A chain that is short beside that cannot delay the end. Among those the widest go first, which leaves
  // narrow ones to fill the gaps.
  const double negligible = std::floor(std::log2(work / 8 + 1e-3));
  for (ReadyQueue* lane : lanes_.listed()) lane->rank[2] = std::max(lane->rank[2], negligible);
  lanes_.sort();
}

bool Scheduler::holds_back(const ReadyQueue& lane) const {
  return lane.request.costly_guess && steps_[index_of(lane.step)].guesses > 0;
}

/// Gives each lane its turn. False if a start changed their order before the last had it.
bool Scheduler::fill_lanes(Instant now) {
  startable_ = false;
  stuck_.clear();
  rank_lanes(now);
  bool kept_for_gpus = false;
  for (ReadyQueue* lane : lanes_.listed()) {
    if (!kept_for_gpus && !lane->urgent && lane->rank[0] == 0) rooms_.keep_for_gpus(std::nullopt, 0);
    if (fill(*lane, now)) {
      if (lane->request.ask.gpus > 0 && !std::exchange(kept_for_gpus, true)) {
        rooms_.keep_for_gpus(lane->request.ask, std::ssize(lane->tasks));
      }
      top_up(*lane, now);
      stuck_.emplace_back(lane, starts_);
    } else {
      top_up(*lane, now);
      drop_hold(*lane);
      lane->urgent = false;
      lane->last_start = starts_;
    }
    if (lanes_.unsorted()) return false;
  }
  if (!kept_for_gpus) rooms_.keep_for_gpus(std::nullopt, 0);
  return true;
}

void Scheduler::dispatch(Instant now) {
  while (!fill_lanes(now)) continue;
  review_holds(now);
  make_way(now);
  // A hold that went may have been all that kept an earlier lane out, and no report may follow.
  if (startable_ && busy_slots_ == 0) wake_at(now + kRankEvery);
}

/// Starts the lane's tasks in new slots. Returns whether its next task waits only for room.
bool Scheduler::fill(ReadyQueue& lane, Instant now) {
  while (const std::optional<TaskId> task = front(lane, Place::lane)) {
    if (!may_start()) {
      startable_ = startable_ || (!draining_ && !hit_max_failures());
      return false;
    }
    const TaskRequest& request = request_of(lane, *task);
    const std::optional<graph::PendingReason> cause = barred(lane, request, now);
    if (cause == graph::PendingReason::time && !lane.uniform && (request.forecast.declared || lane.special)) {
      park_late(*task, request, now);
      continue;
    }
    if (cause) return false;
    std::optional<SlotId> slot = reuse_idle(lane, request);
    if (!slot && lacks_counter(lane.step)) return false;
    if (!slot) slot = open_slot(lane, request, now);
    if (!slot) {
      const bool could =
          rooms_.largest_memory(request.ask, ResourcePool::Among::usable) >= request.ask.memory;
      startable_ = startable_ || could;
      return could;
    }
    start(*slot, lane, *task, now);
    drop_hold(lane);
    if (lanes_.unsorted()) break;
  }
  return false;
}

void Scheduler::park_late(TaskId task, const TaskRequest& request, Instant now) {
  StepState& state = steps_[index_of(task.step)];
  const protocol::StepCommand& command = step(task.step).command;
  set_place(task, Place::parked);
  state.late.push_back(task.index);
  if (deadline_.fit(command, request.forecast, now) == Deadline::Fit::not_in_this_job) {
    state.late_fits_a_job = true;
  }
  if (Deadline::limit_for(command, request.forecast) >= Deadline::limit_for(command, state.latest)) {
    state.latest = request.forecast;
  }
}

void Scheduler::top_up(ReadyQueue& lane, Instant now) {
  if (lane.hungry.empty()) return;
  const std::size_t depth = queue_depth(lane);
  for (const SlotId id : std::exchange(lane.hungry, {})) {
    Slot* const found = slots_.find(id);
    if (found == nullptr) continue;
    Slot& slot = *found;
    slot.hungry = false;
    if (slot.lane != &lane || slot.queue.empty() || slot.closing || slot.revoked || slot.announced ||
        !may_start() || !rooms_.may_stay(slot.node, slot.ask)) {
      continue;
    }
    while (slot.queue.size() <= depth) {
      const std::optional<TaskId> task = front(lane, Place::lane);
      if (!task) break;
      const TaskRequest& request = request_of(lane, *task);
      if (barred(lane, request, now) || !suits(slot, request)) break;
      start(id, lane, *task, now);
    }
  }
}

std::size_t Scheduler::queue_depth(const ReadyQueue& lane) const {
  // A queued task starts without asking, so it could break either promise.
  if (lane.special || step(lane.step).stagger > Duration{} || workflow().max_failures) return 0;
  const std::optional<Duration> mean = model_->mean_duration(lane.step);
  if (!mean) return 0;
  const auto by_time = static_cast<std::size_t>(kQueuedWork / std::max(*mean, Duration{1}));
  const auto slots = static_cast<std::size_t>(std::max<std::int64_t>(lane.slots, 1));
  return std::min({by_time, kDeepestQueue, lane.tasks.size() / (2 * slots)});
}

std::optional<graph::PendingReason> Scheduler::barred(const ReadyQueue& lane, const TaskRequest& request,
                                                      Instant now) {
  const workflow::Step& home = step(lane.step);
  if (deadline_.fit(home.command, request.forecast, now) != Deadline::Fit::fits)
    return graph::PendingReason::time;
  const StepState& state = steps_[index_of(lane.step)];
  if (state.starting || (state.last_start && now < *state.last_start + home.stagger)) {
    if (!state.starting) wake_at(*state.last_start + home.stagger);
    startable_ = true;
    return graph::PendingReason::stagger;
  }
  return std::nullopt;
}

bool Scheduler::lacks_counter(StepId id) const {
  const std::vector<workflow::CounterUse>& uses = step(id).uses;
  return std::any_of(uses.begin(), uses.end(), [&](const workflow::CounterUse& use) {
    return counters_used_[use.limit] + use.count > counters_held_[use.limit];
  });
}

bool Scheduler::suits(const Slot& slot, const TaskRequest& request) const {
  const ResourceRequest& ask = request.ask;
  if (ask.cpus != slot.ask.cpus || ask.gpus != slot.ask.gpus || ask.gpu_memory != slot.ask.gpu_memory) {
    return false;
  }
  const Bytes needed = rooms_.memory_for(slot.node, ask);
  const Bytes has = slot.reservation.memory;
  // A persistent process is too dear to restart for a small change in a guess.
  if (step(slot.lane->step).command.persistent) return has >= (request.exact ? needed : needed.scaled(0.8));
  return request.exact ? has == needed : has >= needed && has <= needed.scaled(1.25);
}

std::optional<SlotId> Scheduler::reuse_idle(ReadyQueue& lane, const TaskRequest& request) {
  std::vector<SlotId>& idle = steps_[index_of(lane.step)].idle;
  for (std::size_t i = idle.size(); i-- > 0;) {
    const SlotId id = idle[i];
    Slot& slot = slots_.at(id);
    if (!suits(slot, request)) continue;
    if (slot.node != lane.hold && !rooms_.may_stay(slot.node, slot.ask)) continue;
    idle.erase(idle.begin() + static_cast<std::ptrdiff_t>(i));
    --slot.lane->slots;
    ++lane.slots;
    slot.lane = &lane;
    slot.hungry = false;
    return id;
  }
  return std::nullopt;
}

std::optional<SlotId> Scheduler::open_slot(ReadyQueue& lane, const TaskRequest& request, Instant now) {
  const ResourcePool::Epoch since = lane.refused.within(request.ask) ? lane.refused_at : 0;
  const auto expected = request.forecast.declared ? request.forecast.declared : request.forecast.learned;
  const bool brief = expected && !lane.special && !step(lane.step).command.persistent;
  const Instant ends = brief ? now + *expected + *expected / 4 : Instant::max();
  const std::optional<NodeId> node = rooms_.find(request.ask, since, lane.hold, ends);
  if (!node) {
    lane.refused = request.ask;
    lane.refused_at = rooms_.epoch();
    return std::nullopt;
  }
  const SlotId id = slots_.add({.node = *node,
                                .lane = &lane,
                                .ask = request.ask,
                                .reservation = rooms_.reserve(*node, request.ask),
                                .costly_guess = request.costly_guess});
  if (request.costly_guess && steps_[index_of(lane.step)].guesses++ == 0) lanes_.unsort();
  ++lane.slots;
  nodes_[index_of(*node)].slots.push_back(id);
  for (const workflow::CounterUse& use : step(lane.step).uses) counters_used_[use.limit] += use.count;
  return id;
}

void Scheduler::start(SlotId id, ReadyQueue& lane, TaskId task, Instant now) {
  Slot& slot = slots_.at(id);
  const workflow::Step& home = step(task.step);
  TaskInfo& info = tasks_[task];
  const protocol::AttemptId attempt{task, ++info.attempts};
  order::Start start{.slot = id,
                     .reservation = slot.reservation,
                     .attempt = attempt,
                     .item = graph_->catalog().item(task),
                     .variables = graph_->catalog().variables(task),
                     .timeout = lane.request.timeout,
                     .max_memory = lane.request.max_memory};
  if (graph_->gathers(task.step)) start.variables.emplace_back("PACKRUN_DONE", gather_path(task));
  if (home.command.resumable && info.has_past && pasts_.at(task).interrupted) {
    start.variables.emplace_back("PACKRUN_RESUME", "1");
  }
  order(slot.node, std::move(start));

  graph_->start(task);
  set_place(task, Place::nowhere);
  lane.tasks.pop_front();
  if (!lane.uniform) lane.request_for.reset();
  lane.overtaken = 0;
  lane.urgent = false;
  lane.last_start = ++starts_;
  if (slot.ask.gpus == 0) std::fill(last_as_wide_.begin() + lane.width_class, last_as_wide_.end(), starts_);
  lane.active_at = now;
  steps_[index_of(task.step)].starting = home.stagger > Duration{};

  slot.queue.push_back({attempt, generation_, graph_->parents_stamp(task)});
  if (slot.queue.size() > 1) return;
  ++busy_slots_;
  slot.since = now;
  slot.declared_time = lane.request.forecast.declared;
  if (!slot.hungry && queue_depth(lane) > 0) {
    slot.hungry = true;
    lane.hungry.push_back(id);
  }
}

/// Retires the idle persistent processes that have no more work, or are in another task's way.
void Scheduler::make_way(Instant now) {
  std::map<NodeId, std::vector<SlotId>> spare;
  for (const StepId id : persistent_) {
    const std::vector<SlotId> idle = steps_[index_of(id)].idle;
    if (idle.empty()) continue;
    const bool has_ready = graph_->count(id, graph::TaskPhase::ready) > 0;
    const bool expects =
        has_ready || graph_->count(id, graph::TaskPhase::waiting) > 0 || graph_->catalog().step(id).grows;
    for (const SlotId slot_id : idle) {
      const Slot& slot = slots_.at(slot_id);
      // One that its own step's tasks left idle does not suit them, and one with a counter keeps it.
      const bool unsuited = std::any_of(stuck_.begin(), stuck_.end(),
                                        [&](const auto& stuck) { return stuck.first->step == id; });
      const bool patient = !unsuited && now < slot.since + kIdlePatience;
      if (!expects || !may_start() || (!patient && !step(id).uses.empty())) {
        retire(slot_id);
      } else if (!patient) {
        spare[slot.node].push_back(slot_id);
      } else if (!stuck_.empty() || !step(id).uses.empty()) {
        wake_at(slot.since + kIdlePatience);
        startable_ = true;
      }
    }
  }
  if (retiring_ > 0) return;
  for (const auto& [node, ids] : spare) {
    Resources freed;
    for (std::size_t count = 0; count < ids.size();) {
      const protocol::Reservation& held = slots_.at(ids[count++]).reservation;
      freed = {freed.cpus + held.cpus, freed.memory + held.memory,
               freed.gpus + static_cast<int>(held.devices.size())};
      const auto would_fit = [&, at = node](const auto& stuck) {
        return rooms_.would_fit(at, stuck.first->request.ask, freed);
      };
      if (std::none_of(stuck_.begin(), stuck_.end(), would_fit)) continue;
      for (std::size_t i = 0; i < count; ++i) retire(ids[i]);
      break;
    }
  }
}

}  // namespace packrun::scheduler
