#include "bookings.h"

#include <fmt/core.h>

#include <vector>

namespace packrun::faults {

std::optional<std::string> Bookings::add(const order::Start& start) {
  Slot& slot = slots_.try_emplace(start.slot, Slot{start.reservation}).first->second;
  if (slot.reservation != start.reservation) return "a slot's reservation changed";
  slot.attempts.insert(start.attempt);

  Resources total;
  std::vector<Bytes> on_device(node_.devices.size());
  for (const auto& [id, each] : slots_) {
    const protocol::Reservation& held = each.reservation;
    total.cpus += held.cpus;
    total.memory += held.memory;
    for (const std::uint32_t device : held.devices) {
      const Bytes whole = node_.devices.at(device).memory;
      on_device[device] += held.gpu_memory > Bytes{} ? held.gpu_memory : whole;
      if (on_device[device] > whole) return fmt::format("device {} of {} is overbooked", device, node_.name);
    }
  }
  if (total.fits_in(node_.resources())) return std::nullopt;
  return fmt::format("{} was given {}", node_.name, to_string(total));
}

void Bookings::remove(SlotId slot, protocol::AttemptId attempt) {
  const auto found = slots_.find(slot);
  if (found == slots_.end()) return;
  found->second.attempts.erase(attempt);
  if (found->second.attempts.empty()) slots_.erase(found);
}

}  // namespace packrun::faults
