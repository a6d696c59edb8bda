#include "node/agent/memory_guard.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <ctime>

#include "packrun/base/ranges.h"

namespace packrun::node {
namespace {

using protocol::Ending;

constexpr Duration kHeartbeat = 1s;

/// The clock for the cost of a sample. Unlike wall time, it stops while the guard waits for a CPU.
Duration thread_cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec / 1000);
}

/// `now` is by the RunningClock.
std::optional<Duration> age_of(const AgentSlot& slot, Instant now) {
  const Instant began = slot.keeper != nullptr ? slot.keeper->state.began.load() : Instant{};
  return began == Instant{} ? std::nullopt : std::optional(std::max(now - began, Duration{}));
}

std::string over_max_memory_reason(Bytes used, Bytes max_memory) {
  return fmt::format("it used {}, past its max_memory of {}", to_string(used), to_string(max_memory));
}

}  // namespace

MemoryGuard::MemoryGuard(const Capacity& capacity, ForkServer::Impl& fork_server, KeeperPool& pool,
                         AgentSlots& slots, std::vector<protocol::Report>& reports)
    : capacity_(capacity),
      shared_(*fork_server.shared),
      pool_(pool),
      slots_(slots),
      reports_(reports),
      system_(capacity, fork_server.environment, fork_server.pid) {}

void MemoryGuard::tick(Instant now) {
  const bool heartbeat = now >= next_heartbeat_;
  const Duration before = thread_cpu_time();
  sample(now, heartbeat);
  const Duration cost = thread_cpu_time() - before;
  enforce();
  if (heartbeat) next_heartbeat_ = now + kHeartbeat;
  plan_next_sample(now, cost);
  if (!heartbeat) return report_change();

  Duration busy{};
  for (const auto& keeper : pool_.keepers()) {
    if (keeper && keeper->meter) busy += keeper->meter->take_cpu_time();
  }
  busy_cpus_ = to_seconds(busy) / to_seconds(std::max(now - last_heartbeat_, kHeartbeat / 2));
  last_heartbeat_ = now;
  (void)system_.last_oom_kill(now);
  report(snapshot());
}

void MemoryGuard::sample(Instant now, bool heartbeat) {
  // The last field of /proc/loadavg is the newest pid. While it is unchanged, no process has a new child.
  const std::string_view load = load_.read().value_or("");
  const std::string last_pid(load.substr(load.rfind(' ') + 1));
  // A fork that has its pid may not be listed yet, and a container may give a false answer.
  if (std::exchange(last_pid_, last_pid) != last_pid) full_scans_left_ = 2;
  const bool of_all_threads = full_scans_left_ > 0 || now >= last_full_scan_ + 10s;
  full_scans_left_ = std::max(0, full_scans_left_ - 1);
  if (of_all_threads) last_full_scan_ = now;

  KeeperTotals totals;
  for (const auto& keeper : pool_.keepers()) {
    if (!keeper || keeper->state.pid == 0) continue;
    const bool idle = keeper->meter && !keeper->slot && !keeper->on_reply && keeper->use.used == Bytes{};
    if (!idle || heartbeat) sample_tree(*keeper, now, of_all_threads);
    totals.helpers += keeper->use.keeper + (keeper->slot ? Bytes{} : keeper->use.used);
    totals.shmem += keeper->use.shmem;
  }

  // Tasks that map one data set in /dev/shm cannot hold more of it together than there is.
  const bool may_overlap = !capacity_.sums_rss && totals.shmem > mib(8);
  const Bytes all_shmem = may_overlap ? system_.all_shmem().value_or(totals.shmem) : totals.shmem;
  const double repeated = all_shmem < totals.shmem ? 1 - all_shmem / totals.shmem : 0;
  for (auto& [id, slot] : slots_) {
    if (slot.keeper != nullptr) update(slot, slot.keeper->use.used - slot.keeper->use.shmem.scaled(repeated));
    totals.tasks += slot.used;
  }
  system_use_ = system_.sample(totals);
  sample_devices();
}

void MemoryGuard::sample_tree(KeeperHandle& keeper, Instant now, bool of_all_threads) {
  const MemoryAccounting accounting =
      capacity_.sums_rss ? MemoryAccounting::summed_rss : MemoryAccounting::once;
  TreeMeter& meter = keeper.meter ? *keeper.meter : keeper.meter.emplace(keeper.state.pid, accounting);
  keeper.sampled = keeper.state.launch;
  keeper.use = meter.sample(of_all_threads);
  // A sample that spans two launches cannot be attributed to either.
  if (keeper.sampled != keeper.state.launch) keeper.use = {.keeper = keeper.use.keeper};
  if (const auto measure = meter.next_measure(now, safe_interval_ < 100ms)) pool_.send(keeper, *measure);
}

void MemoryGuard::update(AgentSlot& slot, Bytes used) {
  const KeeperHandle& keeper = *slot.keeper;
  if (!keeper.meter) return;
  if (!slot.dying.empty()) {
    // A killed process shows no size at once, but its memory is free only when it has been reaped.
    const auto alive = keeper.meter->pids();
    std::erase_if(slot.dying, [&](pid_t pid) { return !contains(alive, pid); });
    if (!slot.dying.empty()) return;
  }
  slot.used = used;
  slot.sampled = keeper.sampled;
  SampledPeaks& peaks = slot.peaks[slot.sampled];
  peaks.memory = std::max(peaks.memory, used);
  peaks.uncounted_file = std::max(peaks.uncounted_file, keeper.use.uncounted_file);
}

void MemoryGuard::sample_devices() {
  std::optional<std::map<pid_t, Bytes>> by_process;
  for (auto& [id, slot] : slots_) {
    if (slot.reservation.devices.empty() || slot.keeper == nullptr || !slot.keeper->meter || !capacity_.nvml)
      continue;
    if (!gpus_) gpus_.emplace(capacity_.nvml);
    if (!by_process) by_process = gpus_->memory_by_process();
    Bytes used;
    for (const pid_t pid : slot.keeper->meter->pids()) used += (*by_process)[pid];
    Bytes& peak = slot.peaks[slot.sampled].gpu;
    peak = std::max(peak, used);
  }
}

guard::MemorySnapshot MemoryGuard::snapshot() const {
  const Instant now = shared_.clock.now();
  guard::MemorySnapshot node{.limit = capacity_.info.memory_limit, .unowned = system_use_.unowned};
  node.slots.reserve(slots_.size());
  for (const auto& [id, slot] : slots_) {
    node.slots.push_back({.slot = id,
                          .budget = slot.reservation.memory,
                          .used = slot.used,
                          .work = age_of(slot, now).value_or(Duration{}) * slot.reservation.cpus,
                          .dying = !slot.dying.empty()});
  }
  return node;
}

void MemoryGuard::enforce() {
  const Instant now = shared_.clock.now();
  for (auto& [id, slot] : slots_) {
    const Bytes cap = age_of(slot, now) ? slot.keeper->state.max_memory.load() : Bytes{};
    if (cap > Bytes{} && slot.used > cap)
      kill_slot(slot, {Ending::over_max_memory, over_max_memory_reason(slot.used, cap)});
  }
  const guard::MemorySnapshot node = snapshot();
  const auto victims = guard::choose_victims(node);
  for (const guard::Victim& victim : victims)
    kill_slot(slots_.at(victim.slot), explain(victim, slots_.at(victim.slot)));
  if (!victims.empty()) report(node);

  // A keeper starts queued attempts without asking, so those that no longer fit are revoked now.
  if (guard::excess(node) == Bytes{}) return;
  for (auto& [id, slot] : slots_) {
    if (slot.sent.size() < 2 || slot.revoked || guard::has_room(node, id, slot.reservation.memory)) continue;
    if (reported_excess_ != guard::excess(node)) report(node);
    slot.revoked = true;
    pool_.send(*slot.keeper, order::Revoke{id});
  }
}

GuardKill MemoryGuard::explain(const guard::Victim& victim, const AgentSlot& slot) const {
  const protocol::NodeInfo& info = capacity_.info;
  std::string reason =
      fmt::format("stopped at {}, {} its budget of {}, as {} neared its limit of {}", to_string(slot.used),
                  slot.used > slot.reservation.memory ? "over" : "within", to_string(slot.reservation.memory),
                  info.name, to_string(info.memory_limit));
  if (system_use_.unowned > protocol::memory_reserve(info.memory_limit)) {
    reason += fmt::format(", of which {} belonged to no task", to_string(system_use_.unowned));
  }
  return {victim.ending, std::move(reason), victim.alone};
}

void MemoryGuard::kill_slot(AgentSlot& slot, GuardKill reason) {
  if (slot.keeper == nullptr || !slot.keeper->meter || !slot.dying.empty()) return;
  slot.dying = slot.keeper->meter->pids();
  if (slot.dying.empty()) return;
  slot.guard_kill = std::move(reason);
  // The keeper must learn of the kill before it sees the processes die, and then kills any that were
  // missed. The guard sends the signal itself, since a file system may have blocked the keeper.
  slot.keeper->state.killed_by_guard = slot.sampled;
  slot.revoked = true;
  pool_.send(*slot.keeper, order::Revoke{});
  pool_.flush();
  signal_each(slot.dying, SIGKILL);
}

void MemoryGuard::plan_next_sample(Instant now, Duration cost) {
  const Bytes limit = capacity_.info.memory_limit;
  const int cpus = std::min(capacity_.info.cpus, static_cast<int>(capacity_.cpu_ids.size()));
  safe_interval_ = std::max(
      guard::sampling_interval(system_use_.free - (limit - guard::kill_threshold(limit)), cpus), 2 * cost);
  // A new task is sampled more often, as long as that is cheap, so that a short one gets a few samples.
  new_task_interval_ = std::max<Duration>(20ms, 200 * cost);

  // With ample room, sampling serves only to find peaks, and is kept to a third of a percent of a core.
  const Duration relaxed = std::max<Duration>(250ms, 300 * cost);
  const Instant running_now = shared_.clock.now();
  Duration interval = slots_.empty() ? kHeartbeat : std::min(safe_interval_, relaxed);
  for (const auto& [id, slot] : slots_) {
    const auto age = age_of(slot, running_now);
    if (!age && slot.sent.empty()) continue;
    interval = std::min(interval, std::max(new_task_interval_, age.value_or(Duration{}) / 2));
    if (const Bytes cap = slot.keeper->state.max_memory; cap > Bytes{}) {
      const Duration to_cap = guard::sampling_interval(cap - slot.used, slot.reservation.cpus);
      interval = std::min(interval, std::max(new_task_interval_, to_cap));
    }
  }
  next_sample_ = now + interval;
  // A sample just before the heartbeat's own would be wasted.
  if (next_sample_ < next_heartbeat_ && next_heartbeat_ - next_sample_ < interval / 2)
    next_heartbeat_ = next_sample_;
}

void MemoryGuard::expect_growth(Instant now) {
  next_sample_ = std::min(next_sample_, now + std::min(safe_interval_, new_task_interval_));
}

bool MemoryGuard::has_room(SlotId id, const AgentSlot& slot) {
  const guard::MemorySnapshot node = snapshot();
  if (guard::has_room(node, id, slot.reservation.memory)) return true;
  if (reported_excess_ != guard::excess(node)) report(node);
  return false;
}

void MemoryGuard::complete(AgentSlot& slot, AttemptEnd& end, std::optional<Bytes> max_memory) {
  report::Ended& ended = end.ended;
  const auto seen = slot.peaks.find(end.launch);
  const SampledPeaks peaks = seen == slot.peaks.end() ? SampledPeaks{} : seen->second;
  slot.peaks.erase(slot.peaks.begin(), slot.peaks.upper_bound(end.launch));
  // The kernel's high-water mark has the spikes between samples, but also mapped files.
  ended.peak = std::max(peaks.memory, ended.peak - peaks.uncounted_file);
  ended.gpu_peak = peaks.gpu;
  if (slot.persistent && !end.killed_by_guard) {
    // The persistent process's next task may end before the next sample, so it starts from this use.
    const bool same = slot.sampled == end.launch;
    slot.peaks[end.launch] = {same ? slot.used : Bytes{}, peaks.uncounted_file, peaks.gpu};
  } else if (slot.sampled <= end.launch) {
    slot.used = {};
    slot.dying.clear();
  }

  const auto end_as = [&](const GuardKill& reason) {
    ended.ending = reason.ending;
    ended.reason = reason.reason;
    ended.alone = reason.alone;
    ended.blames_node = reason.alone && ended.peak <= slot.reservation.memory / 2;
  };
  if (end.killed_by_guard && ended.ending == Ending::crowded_out) return end_as(slot.guard_kill);
  const bool own_end = ended.ending == Ending::done || ended.ending == Ending::failed ||
                       ended.ending == Ending::allocation_failed;
  if (!own_end) return;
  if (max_memory && ended.peak > *max_memory && peaks.uncounted_file == Bytes{}) {
    return end_as({Ending::over_max_memory, over_max_memory_reason(ended.peak, *max_memory)});
  }
  if (ended.exit_code != 128 + SIGKILL) return;
  // The 10 ms allow for the time that the report waited in the keeper.
  const Instant now = monotonic_now();
  if (system_.last_oom_kill(now) >= now - ended.elapsed - 10ms) {
    end_as({Ending::memory_stop,
            fmt::format("killed by the kernel at {}, as {} ran out of memory", to_string(ended.peak),
                        capacity_.info.name),
            slots_.size() == 1});
  }
}

void MemoryGuard::report_change() {
  const guard::MemorySnapshot node = snapshot();
  const Bytes excess = guard::excess(node);
  const Bytes change{std::abs((excess - reported_excess_).count())};
  if (change > node.limit / 256 || (change > Bytes{} && excess == Bytes{})) report(node);
}

void MemoryGuard::report(const guard::MemorySnapshot& node) {
  reported_excess_ = guard::excess(node);
  report::Usage usage{.used = guard::used(node), .excess = reported_excess_, .busy_cpus = busy_cpus_};
  for (const auto& [id, slot] : slots_) {
    const auto peaks = slot.peaks.find(slot.sampled);
    if (slot.running_log && peaks != slot.peaks.end())
      usage.slots.push_back({id, peaks->second.memory, age_of(slot, shared_.clock.now())});
  }
  usage.clock = monotonic_now().time_since_epoch();
  usage.paused = shared_.lease_lapsed(monotonic_now());
  reports_.emplace_back(std::move(usage));
}

}  // namespace packrun::node
