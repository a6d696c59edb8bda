#include "node/agent/guard/guard_report.h"

#include <fmt/format.h>

#include "packrun/base/ranges.h"

namespace packrun::node {
namespace {

using protocol::Ending;

void end_by_kernel(report::Ended& ended, const AgentSlot& slot, const Capacity& capacity, bool is_only_task) {
  const bool is_certain = slot.guard_kill.is_certain;
  // The peak of a persistent command lacks that of a child which it has reaped.
  if (is_certain && is_only_task && slot.persistent && slot.reservation.memory >= capacity.info.memory)
    ended.peak = std::max(ended.peak, capacity.info.memory);
  const bool gets_more = is_certain || ended.peak > slot.reservation.memory;
  ended.by_kernel = true;
  ended.ending = gets_more ? Ending::memory_stop : Ending::crowded_out;
  ended.alone = is_certain && is_only_task && ended.peak >= capacity.info.memory;
  ended.reason = fmt::format(
      "a process of it {} killed by the kernel at {}, as {} ran out of memory",
      is_certain && (slot.guard_kill.saw_sigkill || ended.peak > slot.reservation.memory) ? "was"
                                                                                          : "may have been",
      to_string(ended.peak), capacity.info.name);
  if (!capacity.after_oom_kill.empty()) ended.reason += fmt::format(" ({})", capacity.after_oom_kill);
}

void end_near_limit(AttemptEnd& end, const AgentSlot& slot, guard::MemorySnapshot node,
                    const std::string& name) {
  guard::SlotMemory& entry = *find_by(node.slots, end.ended.slot, &guard::SlotMemory::slot);
  // What it wrote after its files were last measured had passed for the memory of no task.
  const Bytes unmeasured = std::clamp(end.files - slot.files.at_kill, Bytes{}, node.unowned);
  entry.used += unmeasured;
  node.unowned -= unmeasured;

  const guard::Victim victim = guard::as_victim(node, entry);
  report::Ended& ended = end.ended;
  ended.peak = std::max(ended.peak, entry.used);
  ended.ending = victim.ending;
  ended.alone = victim.alone;
  ended.blames_node = victim.blames_node;
  ended.reason = fmt::format("stopped at {}, {} its budget of {}, as {} neared its limit of {}",
                             to_string(entry.used), entry.used > entry.budget ? "over" : "within",
                             to_string(entry.budget), name, to_string(node.limit));
  if (node.unowned > protocol::memory_reserve(node.limit))
    ended.reason += fmt::format(", of which {} belonged to no task", to_string(node.unowned));
}

}  // namespace

GuardKill over_max_memory(Bytes used, Bytes max_memory) {
  return {Ending::over_max_memory,
          fmt::format("it used {}, past its max_memory of {}", to_string(used), to_string(max_memory))};
}

void end_as_killed(AttemptEnd& end, const AgentSlot& slot, const Capacity& capacity, bool is_only_task) {
  const GuardKill& kill = slot.guard_kill;
  if (kill.by_kernel) return end_by_kernel(end.ended, slot, capacity, is_only_task);
  if (kill.node) return end_near_limit(end, slot, *kill.node, capacity.info.name);
  end.ended.ending = kill.ending;
  end.ended.reason = kill.reason;
}

}  // namespace packrun::node
