// Which tasks to claim and give back, where several jobs share a workflow.
#include <algorithm>
#include <limits>

#include "packrun/scheduler/scheduler.h"

namespace packrun::scheduler {
namespace {

using namespace std::chrono_literals;

/// A claim costs a file, so it covers the tasks that will start within this long.
constexpr Duration kHorizon = 3s;
constexpr std::int64_t kLargestClaim = 50'000;

/// How many such tasks the free room takes, which is then less by them.
std::int64_t take_room(const ResourcePool& rooms, std::vector<Resources>& free, const ResourceRequest& ask,
                       std::int64_t most) {
  std::int64_t count = 0;
  for (std::size_t i = 0; i < free.size() && count < most; ++i) {
    const auto node = id_at<NodeId>(i);
    if (!rooms.would_fit(node, ask, {})) continue;
    const bool shares = ask.gpu_memory > Bytes{} && rooms.largest_device() > Bytes{};
    const Resources each{ask.cpus, rooms.memory_for(node, ask), shares ? 0 : ask.gpus};
    const std::int64_t here = shares ? std::min(most, count + std::ssize(rooms.info(node).devices)) : most;
    for (Resources& room = free[i]; count < here && each.fits_in(room); ++count) {
      room = {room.cpus - each.cpus, room.memory - each.memory, room.gpus - each.gpus};
    }
  }
  return count;
}

}  // namespace

ClaimSet Scheduler::share() {
  holds_everything_ = false;
  counters_held_ = counters_used_;
  ClaimSet kept{.counters = counters_used_};
  for (const graph::TaskRange& span : graph_->catalog().ranges()) {
    for (TaskId task{span.step, 0}; task.index < span.end; ++task.index) {
      const graph::TaskPhase progress = graph_->phase(task);
      const bool under_way =
          progress == graph::TaskPhase::running || progress == graph::TaskPhase::provisional;
      set_claimant(task, under_way ? Claimant::self : Claimant::nobody);
      if (under_way) kept.tasks.push_back(task);
    }
  }
  return kept;
}

void Scheduler::hold_everything() {
  if (std::exchange(holds_everything_, true)) return;
  for (std::size_t i = 0; i < counters_held_.size(); ++i) counters_held_[i] = workflow().limits[i].count;
  for (const graph::TaskRange& span : graph_->catalog().ranges()) {
    for (TaskId task{span.step, 0}; task.index < span.end; ++task.index) set_claimant(task, Claimant::nobody);
  }
  for (const TaskId task : unfit_) {
    if (graph_->phase(task) != graph::TaskPhase::ready) continue;
    actions_.unfit.push_back({task, why_unfit(task.step, needs_[task]).value()});
  }
}

void Scheduler::set_claimant(TaskId task, Claimant holder) {
  TaskInfo& info = tasks_[task];
  info.holder = holder;
  const Place place = info.place;
  if (place == Place::nowhere || place == Place::preparing || place == Place::reading) return;
  if (graph_->phase(task) != graph::TaskPhase::ready) return set_place(task, Place::nowhere);
  if (place == Place::lane && (holds_everything_ || holder == Claimant::self)) return;
  if (place == Place::unclaimed && !holds_everything_ && holder == Claimant::nobody) return;
  if (info.unfit || !may_run(task.step)) return park(task);
  enqueue(task);
}

std::int64_t Scheduler::claims_ahead(const ReadyQueue& lane, std::int64_t slots, int jobs) const {
  const std::optional<Duration> mean = model_->mean_duration(lane.step);
  if (!mean) return 0;
  const double rate = static_cast<double>(slots) / std::max(to_seconds(*mean), 1e-5);
  // Near the end, what one job holds back another could be running.
  return std::min({static_cast<std::int64_t>(rate * to_seconds(kHorizon)), kLargestClaim,
                   std::ssize(lane.unclaimed) / (2 * std::int64_t{jobs})});
}

ClaimSet Scheduler::tasks_to_claim(const std::vector<int>& available, int jobs, Instant now) {
  ClaimSet wished{.counters = counters_used_};
  if (may_start()) {
    for (const TaskId task : due_readings_) {
      if (tasks_[task].holder == Claimant::nobody &&
          graph_->parent_state(task) == graph::ParentState::committed &&
          graph_->phase(task) == graph::TaskPhase::ready) {
        wished.tasks.push_back(task);
      }
    }
    std::vector<Resources> free;
    for (std::size_t i = 0; i < rooms_.size(); ++i) {
      const Resources has = rooms_.info(id_at<NodeId>(i)).resources();
      const Resources taken = rooms_.reserved(id_at<NodeId>(i));
      free.push_back({has.cpus - taken.cpus, has.memory - taken.memory, has.gpus - taken.gpus});
    }
    std::optional<TaskId> passed_over;
    for (ReadyQueue* lane : lanes_.listed()) {
      const std::optional<TaskId> claimed = front(*lane, Place::lane);
      const std::optional<TaskId> open = front(*lane, Place::unclaimed);
      if (!claimed && !open) continue;
      const workflow::Step& home = step(lane->step);
      const TaskRequest request = request_of(*lane, claimed ? *claimed : *open);
      if (deadline_.fit(home.command, request.forecast, now) != Deadline::Fit::fits ||
          !(rooms_.largest_memory(request.ask, ResourcePool::Among::usable) >= request.ask.memory)) {
        continue;
      }
      std::int64_t most = std::ssize(lane->tasks) + std::ssize(lane->unclaimed);
      if (home.stagger > Duration{}) most = 1;
      for (const workflow::CounterUse& use : home.uses) {
        most = std::min<std::int64_t>(most, (available[use.limit] - wished.counters[use.limit]) / use.count);
      }
      const std::int64_t fresh = take_room(rooms_, free, request.ask, most);
      for (const workflow::CounterUse& use : home.uses)
        wished.counters[use.limit] += static_cast<int>(fresh) * use.count;

      const std::int64_t at_once = fresh + std::ssize(steps_[index_of(lane->step)].idle);
      const std::int64_t ahead = claims_ahead(*lane, lane->slots + fresh, jobs);
      const std::int64_t held = std::ssize(lane->tasks);
      // It must hold a task before it can hold room for it against the lanes that follow.
      if (at_once == 0 && held == 0 && most > 0 && lane->slots == 0 && !passed_over) passed_over = open;
      if (!open || held >= at_once + (ahead + 1) / 2) continue;
      if (passed_over && passed_over != open) wished.tasks.push_back(*passed_over);
      lane->active_at = now;
      std::int64_t wanted = at_once + ahead - held;
      for (auto entry = lane->unclaimed.begin(); wanted > 0 && entry != lane->unclaimed.end(); ++entry) {
        const TaskId task{lane->step, *entry};
        if (tasks_[task].place != Place::unclaimed || graph_->phase(task) != graph::TaskPhase::ready)
          continue;
        wished.tasks.push_back(task);
        --wanted;
      }
    }
  }
  std::sort(wished.tasks.begin(), wished.tasks.end());
  wished.tasks.erase(std::unique(wished.tasks.begin(), wished.tasks.end()), wished.tasks.end());
  for (std::size_t i = 0; i < wished.counters.size(); ++i) {
    wished.counters[i] = std::max(wished.counters[i], counters_held_[i]);
  }
  return wished;
}

ClaimSet Scheduler::tasks_to_release(Instant now) {
  ClaimSet spare{.counters = counters_used_};
  for (ReadyQueue* lane : lanes_.listed()) {
    const std::optional<TaskId> first = front(*lane, Place::lane);
    if (!first) continue;
    const bool active = may_start() && now < lane->active_at + kHorizon;
    const bool awaits_room = may_start() && (lane->hold || lane->overtaken > 0);
    if (active || awaits_room) {
      for (const workflow::CounterUse& use : step(lane->step).uses)
        spare.counters[use.limit] = counters_held_[use.limit];
    }
    if (active) continue;
    for (const std::uint32_t index : lane->tasks) {
      const TaskId task{lane->step, index};
      if (tasks_[task].place == Place::lane && !(awaits_room && task == *first)) spare.tasks.push_back(task);
    }
  }
  // Claimed, but parked since: by a budget or a time that this job cannot give.
  for (const TaskId task : std::exchange(parked_claims_, {})) {
    if (tasks_[task].holder == Claimant::self && tasks_[task].place == Place::parked)
      spare.tasks.push_back(task);
  }
  return spare;
}

}  // namespace packrun::scheduler
