#include "node/agent/guard/oom_examiner.h"

#include <fmt/format.h>

#include <thread>

#include "node/memory/oom_suspects.h"
#include "packrun/base/ranges.h"
#include "packrun/base/text.h"

namespace packrun::node {
namespace {

SlotExits exits_of(SlotId id, const AgentSlot& slot, Duration unseen) {
  SlotExits found{id, slot.keeper->meter->exits(), guard::growth_within(unseen, slot.reservation.cpus)};
  TreeExits& exits = found.exits;
  if (const Bytes peak = slot.keeper->state.ended_peak; peak > Bytes{}) {
    // All its processes are reaped, and the kernel has told the size of the largest.
    found.growth = {};
    exits.gone = std::max(peak, exits.gone.value_or(peak));
    if (slot.keeper->state.ended_by_sigkill) {
      exits.killed = exits.gone;
      exits.kill_is_unnoticed = true;
    }
  }
  // The SIGKILL may be the guard's own.
  if (slot.is_dying() && exits.killed)
    exits.gone = std::max(exits.gone, std::exchange(exits.killed, std::nullopt));
  return found;
}

}  // namespace

OomExaminer::OomExaminer(const Capacity& capacity, SharedState& shared, AgentSlots& slots,
                         TaskStopper& stopper, std::vector<protocol::Report>& reports)
    : capacity_(capacity),
      shared_(shared),
      slots_(slots),
      stopper_(stopper),
      reports_(reports),
      counter_(capacity.oom_counter),
      kills_(read_oom_kills(counter_)) {
  shared_.examined_oom_kills = kills_;
}

void OomExaminer::begin() {
  if (capacity_.fatal_oom_setting.empty()) return;
  extra_margin_ = guard::widened_margin(capacity_.info.memory_limit, {});
  reports_.emplace_back(report::Notice{fmt::format(
      "one OOM kill by the kernel would end the whole job, because of {}; so {} more is kept free",
      capacity_.fatal_oom_setting, to_string(extra_margin_))});
}

bool OomExaminer::count_has_risen(Instant sampled_at, Bytes free) {
  kills_ = read_oom_kills(counter_);
  if (kills_ > shared_.examined_oom_kills) return true;
  // The kernel counts a kill before it sends the signal, so no exit that has been seen was one.
  quiet_at_ = sampled_at;
  free_when_quiet_ = free;
  for (auto& [id, slot] : slots_) {
    if (slot.is_metered()) slot.keeper->meter->forget_exits();
  }
  return false;
}

void OomExaminer::examine(Bytes free) {
  const std::int64_t kills = kills_ - shared_.examined_oom_kills;
  const Duration unseen = monotonic_now() - quiet_at_;
  // The machine's count also has the kills in other users' cgroups.
  const bool is_foreign =
      capacity_.oom_counter.ends_with("vmstat") &&
      guard::growth_within(unseen, static_cast<int>(std::thread::hardware_concurrency())) < free_when_quiet_;
  std::vector<SlotExits> all;
  for (const auto& [id, slot] : slots_) {
    // A launch that began after the sample also began after the kill.
    if (!slot.is_metered() || slot.keeper->sampled != slot.keeper->state.launch) continue;
    if (slot.began() == Instant{} && !slot.persistent) continue;
    all.push_back(exits_of(id, slot, unseen));
    if (is_foreign) all.back().exits.gone.reset();
  }

  const OomSuspects suspects = find_oom_suspects(all, kills);
  for (const SlotId id : suspects.slots) {
    AgentSlot& slot = slots_.at(id);
    const TreeExits& exits = find_by(all, id, &SlotExits::slot)->exits;
    const bool forbids_resume = !exits.kill_is_unnoticed;
    if (slot.is_dying()) {
      slot.guard_kill.forbids_resume = slot.guard_kill.forbids_resume || forbids_resume;
    } else {
      stopper_.stop(slot,
                    {.by_kernel = true,
                     .is_certain = suspects.are_certain,
                     .saw_sigkill = exits.killed.has_value(),
                     .forbids_resume = forbids_resume},
                    free);
    }
  }
  shared_.examined_oom_kills = kills_;
  if (is_foreign && suspects.slots.empty()) return;

  extra_margin_ = guard::widened_margin(capacity_.info.memory_limit, extra_margin_);
  const std::string hit = suspects.slots.empty() ? "no task lost one"
                                                 : fmt::format("packrun stops {} that may have lost one",
                                                               count_of(std::ssize(suspects.slots), "task"));
  reports_.emplace_back(report::Notice{
      fmt::format("the kernel killed {} {} for lack of memory; {}, and {} more is kept free from now on{}{}",
                  kills, kills == 1 ? "process" : "processes", hit, to_string(extra_margin_),
                  capacity_.after_oom_kill.empty() ? "" : ". ", capacity_.after_oom_kill)});
}

}  // namespace packrun::node
