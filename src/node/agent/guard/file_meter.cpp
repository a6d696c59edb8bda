#include "node/agent/guard/file_meter.h"

#include <sys/sysinfo.h>

#include "packrun/node/guard.h"

namespace packrun::node {
namespace {

/// The same figure as `Shmem` in /proc/meminfo, which costs too much to read fifty times a second.
Bytes machine_shmem() {
  struct sysinfo machine {};
  sysinfo(&machine);
  return Bytes{static_cast<std::int64_t>(machine.sharedram * machine.mem_unit)};
}

}  // namespace

FileMeter::FileMeter(SystemMemory& system, const SharedState& shared, KeeperPool& pool, AgentSlots& slots)
    : system_(system),
      shared_(shared),
      pool_(pool),
      slots_(slots),
      shmem_(machine_shmem()),
      refaulted_(system.refaulted()) {}

void FileMeter::poll(Instant now) {
  next_poll_ = now + 20ms;
  const Instant running_now = shared_.clock.now();
  if (const Bytes shmem = machine_shmem(); shmem >= shmem_ + mib(1) || shmem <= shmem_ - mib(1)) {
    shmem_ = shmem;
    shmem_changed_at_ = running_now;
  }
  const Instant changed_at = std::max(shmem_changed_at_, refaulted_at_);
  for (auto& [id, slot] : slots_) {
    SlotFiles& files = slot.files;
    const Instant began = slot.began();
    if (began == Instant{} || files.awaits_reply) continue;
    const Bytes mapped = slot.keeper->use.all_shmem;
    if (changed_at <= std::max(began, files.asked_at) && files.disputed.empty() &&
        mapped < files.shmem + mib(1))
      continue;
    if (!guard::may_look_again({.age = running_now - began,
                                .cost = files.cost,
                                .since_last = running_now - files.asked_at,
                                .has_found = slot.in_files() >= mib(1),
                                .shmem_has_changed = shmem_changed_at_ > files.asked_at}))
      continue;
    files.asked_at = running_now;
    files.awaits_reply = true;
    files.shmem = mapped;
    pool_.send(*slot.keeper, MeasureFiles{std::exchange(files.disputed, {})});
  }
}

void FileMeter::poll_refaults() {
  const Bytes refaulted = system_.refaulted();
  if (refaulted < refaulted_ + mib(8)) return;
  refaulted_ = refaulted;
  refaulted_at_ = shared_.clock.now();
}

void FileMeter::on_result(AgentSlot& slot, const FilesResult& result) {
  slot.files.awaits_reply = false;
  slot.files.measured_at = slot.files.asked_at;
  slot.files.cost += result.cost;
  slot.files.latest = result;

  // Inode numbers on tmpfs rise, so the lowest are the oldest.
  constexpr std::size_t kMostClaims = 4096;
  while (claims_.size() > kMostClaims) claims_.erase(claims_.begin());
  const Claimant claimant{slot.keeper->state.pid, result.launch};
  for (const std::uint64_t inode : result.claimed) {
    const Claimant first = claims_.try_emplace(inode, claimant).first->second;
    if (first == claimant) continue;
    slot.files.disputed.push_back(inode);
    for (auto& [id, other] : slots_) {
      if (other.keeper != nullptr && other.keeper->state.pid == first.keeper)
        other.files.disputed.push_back(inode);
    }
  }
}

bool FileMeter::may_have_files(const AgentSlot& slot) const {
  const Instant began = slot.began();
  return began != Instant{} &&
         (slot.in_files() >= mib(1) || shmem_changed_at_ > std::max(began, slot.files.measured_at));
}

}  // namespace packrun::node
