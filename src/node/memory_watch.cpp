#include "node/memory_watch.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <ctime>

namespace packrun::node {
namespace {

using namespace std::chrono_literals;

constexpr Duration kHeartbeat = 1s;

/// Unlike the clock on the wall, it does not run while a busy machine keeps the guard waiting.
Duration thread_cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec / 1000);
}

std::optional<Duration> age_of(const Slot& slot, Instant now) {
  const Instant began = slot.hand != nullptr ? slot.hand->cell.began.load() : Instant{};
  return began == Instant{} ? std::nullopt : std::optional(std::max(now - began, Duration{}));
}

std::string past_the_cap(Bytes used, Bytes max_memory) {
  return fmt::format("it used {}, past its max_memory of {}", to_string(used), to_string(max_memory));
}

}  // namespace

MemoryWatch::MemoryWatch(const Capacity& capacity, ForkServer::Impl& source, Crew& crew, Slots& slots,
                         std::vector<protocol::Report>& reports)
    : capacity_(capacity),
      crew_(crew),
      slots_(slots),
      reports_(reports),
      surroundings_(capacity, source.environment, source.pid) {}

void MemoryWatch::tick(Instant now) {
  const bool heartbeat = now >= next_heartbeat_;
  const Duration before = thread_cpu_time();
  sample(now, heartbeat);
  const Duration cost = thread_cpu_time() - before;
  enforce(now);
  if (heartbeat) next_heartbeat_ = now + kHeartbeat;
  plan_next_sample(now, cost);
  if (!heartbeat) return report_change();

  Duration busy{};
  for (const auto& hand : crew_.hands()) {
    if (hand && hand->meter) busy += hand->meter->take_cpu_time();
  }
  busy_cpus_ = to_seconds(busy) / to_seconds(std::max(now - last_heartbeat_, kHeartbeat / 2));
  last_heartbeat_ = now;
  (void)surroundings_.last_oom_kill(now);
  report(picture(now));
}

void MemoryWatch::sample(Instant now, bool heartbeat) {
  // The last word is the latest pid given out. While that stands still nobody has new children.
  const std::string_view load = load_.read().value_or("");
  const std::string last_pid(load.substr(load.rfind(' ') + 1));
  // A fork that has its pid may not be listed yet, and a container may give a false answer.
  if (std::exchange(last_pid_, last_pid) != last_pid) thorough_samples_ = 2;
  const bool of_all_threads = thorough_samples_ > 0 || now >= last_thorough_ + 10s;
  thorough_samples_ = std::max(0, thorough_samples_ - 1);
  if (of_all_threads) last_thorough_ = now;

  Totals totals;
  for (const auto& hand : crew_.hands()) {
    if (!hand || hand->cell.pid == 0) continue;
    const bool resting = hand->meter && !hand->slot && !hand->chore && hand->use.used == Bytes{};
    if (!resting || heartbeat) sample_tree(*hand, now, of_all_threads);
    totals.helpers += hand->use.keeper + (hand->slot ? Bytes{} : hand->use.used);
    totals.shmem += hand->use.shmem;
  }

  // Tasks that map one data set in /dev/shm cannot hold more of it together than there is.
  const bool may_overlap = !capacity_.sums_rss && totals.shmem > mib(8);
  const Bytes all_shmem = may_overlap ? surroundings_.all_shmem().value_or(totals.shmem) : totals.shmem;
  const double repeated = all_shmem < totals.shmem ? 1 - all_shmem / totals.shmem : 0;
  for (auto& [id, slot] : slots_) {
    if (slot.hand != nullptr) update(slot, slot.hand->use.used - slot.hand->use.shmem.scaled(repeated));
    totals.tasks += slot.used;
  }
  view_ = surroundings_.look(totals);
  sample_devices();
}

void MemoryWatch::sample_tree(Hand& hand, Instant now, bool of_all_threads) {
  const Counting counting = capacity_.sums_rss ? Counting::summed_rss : Counting::once;
  TreeMeter& meter = hand.meter ? *hand.meter : hand.meter.emplace(hand.cell.pid, counting);
  hand.sampled = hand.cell.launch;
  hand.use = meter.sample(of_all_threads);
  // What was seen across a change of task belongs to neither for certain.
  if (hand.sampled != hand.cell.launch) hand.use = {.keeper = hand.use.keeper};
  if (const auto measure = meter.next_measure(now, safe_interval_ < 100ms)) crew_.send(hand, *measure);
}

void MemoryWatch::update(Slot& slot, Bytes used) {
  const Hand& hand = *slot.hand;
  if (!hand.meter) return;
  if (!slot.leaving.empty()) {
    // A killed process shows no size at once, but its memory is free only when it has been reaped.
    const auto alive = hand.meter->pids();
    std::erase_if(slot.leaving,
                  [&](pid_t pid) { return std::find(alive.begin(), alive.end(), pid) == alive.end(); });
    if (!slot.leaving.empty()) return;
  }
  slot.used = used;
  slot.sampled = hand.sampled;
  Peaks& peaks = slot.peaks[slot.sampled];
  peaks.memory = std::max(peaks.memory, used);
  peaks.uncounted_file = std::max(peaks.uncounted_file, hand.use.uncounted_file);
}

void MemoryWatch::sample_devices() {
  std::optional<std::map<pid_t, Bytes>> by_process;
  for (auto& [id, slot] : slots_) {
    if (slot.reservation.devices.empty() || slot.hand == nullptr || !slot.hand->meter || !capacity_.nvml)
      continue;
    if (!gpus_) gpus_.emplace(capacity_.nvml);
    if (!by_process) by_process = gpus_->memory_by_process();
    Bytes used;
    for (const pid_t pid : slot.hand->meter->pids()) used += (*by_process)[pid];
    Bytes& peak = slot.peaks[slot.sampled].gpu;
    peak = std::max(peak, used);
  }
}

guard::MemorySnapshot MemoryWatch::picture(Instant now) const {
  guard::MemorySnapshot node{.limit = capacity_.info.memory_limit, .unowned = view_.other};
  node.slots.reserve(slots_.size());
  for (const auto& [id, slot] : slots_) {
    node.slots.push_back({.slot = id,
                          .budget = slot.reservation.memory,
                          .used = slot.used,
                          .work = age_of(slot, now).value_or(Duration{}) * slot.reservation.cpus,
                          .leaving = !slot.leaving.empty()});
  }
  return node;
}

void MemoryWatch::enforce(Instant now) {
  for (auto& [id, slot] : slots_) {
    const Bytes cap = age_of(slot, now) ? slot.hand->cell.max_memory.load() : Bytes{};
    if (cap > Bytes{} && slot.used > cap)
      evict(slot, {protocol::Ending::over_max_memory, past_the_cap(slot.used, cap)});
  }
  const guard::MemorySnapshot node = picture(now);
  const auto victims = guard::choose_victims(node);
  for (const guard::Victim& victim : victims)
    evict(slots_.at(victim.slot), explain(victim, slots_.at(victim.slot)));
  if (!victims.empty()) report(node);

  // Keepers begin what is queued without asking, so it is taken back before they can.
  if (guard::excess(node) == Bytes{}) return;
  for (auto& [id, slot] : slots_) {
    if (slot.sent.size() < 2 || slot.revoked || guard::has_room(node, id, slot.reservation.memory)) continue;
    if (reported_excess_ != guard::excess(node)) report(node);
    slot.revoked = true;
    crew_.send(*slot.hand, order::Revoke{id});
  }
}

Eviction MemoryWatch::explain(const guard::Victim& victim, const Slot& slot) const {
  const protocol::NodeInfo& info = capacity_.info;
  std::string reason =
      fmt::format("stopped at {}, {} its budget of {}, as {} neared its limit of {}", to_string(slot.used),
                  slot.used > slot.reservation.memory ? "over" : "within", to_string(slot.reservation.memory),
                  info.name, to_string(info.memory_limit));
  if (view_.other > protocol::memory_reserve(info.memory_limit)) {
    reason += fmt::format(", of which {} belonged to no task", to_string(view_.other));
  }
  return {victim.ending, std::move(reason), victim.alone};
}

void MemoryWatch::evict(Slot& slot, Eviction eviction) {
  if (slot.hand == nullptr || !slot.hand->meter || !slot.leaving.empty()) return;
  slot.leaving = slot.hand->meter->pids();
  if (slot.leaving.empty()) return;
  slot.eviction = std::move(eviction);
  // The keeper must know before it sees them die, and then kills any that were missed. It may be held up
  // by a file system, so the killing is not left to it.
  slot.hand->cell.evicted = slot.sampled;
  slot.revoked = true;
  crew_.send(*slot.hand, order::Revoke{});
  crew_.flush();
  signal_each(slot.leaving, SIGKILL);
}

void MemoryWatch::plan_next_sample(Instant now, Duration cost) {
  const Bytes limit = capacity_.info.memory_limit;
  const int cpus = std::min(capacity_.info.cpus, static_cast<int>(capacity_.cpu_ids.size()));
  safe_interval_ =
      std::max(guard::sampling_interval(view_.free - (limit - guard::kill_threshold(limit)), cpus), 2 * cost);
  // A short task is looked at a few times too, as long as that is cheap.
  young_interval_ = std::max<Duration>(20ms, 200 * cost);

  // With ample room, sampling serves only to find peaks, and is kept to a third of a percent of a core.
  const Duration leisurely = std::max<Duration>(250ms, 300 * cost);
  Duration interval = slots_.empty() ? kHeartbeat : std::min(safe_interval_, leisurely);
  for (const auto& [id, slot] : slots_) {
    const auto age = age_of(slot, now);
    if (!age && slot.sent.empty()) continue;
    interval = std::min(interval, std::max(young_interval_, age.value_or(Duration{}) / 2));
    if (const Bytes cap = slot.hand->cell.max_memory; cap > Bytes{}) {
      const Duration to_cap = guard::sampling_interval(cap - slot.used, slot.reservation.cpus);
      interval = std::min(interval, std::max(young_interval_, to_cap));
    }
  }
  next_sample_ = now + interval;
  // A sample just before the heartbeat's own would be wasted.
  if (next_sample_ < next_heartbeat_ && next_heartbeat_ - next_sample_ < interval / 2)
    next_heartbeat_ = next_sample_;
}

void MemoryWatch::expect_growth(Instant now) {
  next_sample_ = std::min(next_sample_, now + std::min(safe_interval_, young_interval_));
}

bool MemoryWatch::has_room(SlotId id, const Slot& slot) {
  const guard::MemorySnapshot node = picture(monotonic_now());
  if (guard::has_room(node, id, slot.reservation.memory)) return true;
  if (reported_excess_ != guard::excess(node)) report(node);
  return false;
}

void MemoryWatch::complete(Slot& slot, Outcome& outcome, std::optional<Bytes> max_memory) {
  report::Ended& ended = outcome.ended;
  const auto seen = slot.peaks.find(outcome.launch);
  const Peaks peaks = seen == slot.peaks.end() ? Peaks{} : seen->second;
  slot.peaks.erase(slot.peaks.begin(), slot.peaks.upper_bound(outcome.launch));
  // The kernel's high-water mark has the spikes between samples, but also mapped files.
  ended.peak = std::max(peaks.memory, ended.peak - peaks.uncounted_file);
  ended.gpu_peak = peaks.gpu;
  if (slot.persistent && !outcome.evicted) {
    // Its next task may be over before the next sample.
    const bool same = slot.sampled == outcome.launch;
    slot.peaks[outcome.launch] = {same ? slot.used : Bytes{}, peaks.uncounted_file, peaks.gpu};
  } else if (slot.sampled <= outcome.launch) {
    slot.used = {};
    slot.leaving.clear();
  }

  const auto end_as = [&](const Eviction& eviction) {
    ended.ending = eviction.ending;
    ended.reason = eviction.reason;
    ended.alone = eviction.alone;
  };
  if (outcome.evicted && ended.ending == protocol::Ending::crowded_out) return end_as(slot.eviction);
  const bool own_end = ended.ending == protocol::Ending::done || ended.ending == protocol::Ending::failed ||
                       ended.ending == protocol::Ending::allocation_failed;
  if (!own_end) return;
  if (max_memory && ended.peak > *max_memory && peaks.uncounted_file == Bytes{}) {
    return end_as({protocol::Ending::over_max_memory, past_the_cap(ended.peak, *max_memory)});
  }
  if (ended.exit_code != 128 + SIGKILL) return;
  // Its report may have waited a little in the keeper.
  const Instant now = monotonic_now();
  if (surroundings_.last_oom_kill(now) >= now - ended.elapsed - 10ms) {
    end_as({protocol::Ending::memory_stop,
            fmt::format("killed by the kernel at {}, as {} ran out of memory", to_string(ended.peak),
                        capacity_.info.name),
            slots_.size() == 1});
  }
}

void MemoryWatch::report_change() {
  const guard::MemorySnapshot node = picture(monotonic_now());
  const Bytes excess = guard::excess(node);
  const Bytes change{std::abs((excess - reported_excess_).count())};
  if (change > node.limit / 256 || (change > Bytes{} && excess == Bytes{})) report(node);
}

void MemoryWatch::report(const guard::MemorySnapshot& node) {
  reported_excess_ = guard::excess(node);
  report::Usage usage{.used = guard::used(node), .excess = reported_excess_, .busy_cpus = busy_cpus_};
  for (const auto& [id, slot] : slots_) {
    const auto peaks = slot.peaks.find(slot.sampled);
    if (slot.front_began && peaks != slot.peaks.end()) usage.slots.push_back({id, peaks->second.memory});
  }
  usage.clock = monotonic_now().time_since_epoch();
  reports_.emplace_back(std::move(usage));
}

}  // namespace packrun::node
