#include "packrun/simulate/stand_in_node.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "packrun/base/overloaded.h"

namespace packrun::simulate {
namespace {

using namespace std::chrono_literals;

constexpr Duration kConfirmation = 250ms;

/// What packrun itself holds on the node.
Bytes own_memory(Bytes limit) { return std::min(mib(16), guard::reserve(limit) / 2); }

Bytes most_for(Bytes budget, const Conduct& conduct) { return std::max(budget, conduct.peak); }

/// When the attempt ends of itself or by its own limits, and as what.
std::pair<Duration, Ending> own_end(const order::Start& start, const Conduct& conduct) {
  std::pair end{conduct.length, conduct.ending};
  if (start.timeout && *start.timeout < end.first) end = {*start.timeout, Ending::timed_out};
  if (start.max_memory && conduct.peak > *start.max_memory) {
    const Duration passes = from_seconds(to_seconds(conduct.rise) * (*start.max_memory / conduct.peak));
    if (passes <= end.first) end = {passes, Ending::over_max_memory};
  }
  return end;
}

}  // namespace

NodeInfo node_of(std::string name, const Resources& size, Bytes device_memory) {
  NodeInfo info{.name = std::move(name),
                .cpus = size.cpus,
                .memory_limit = size.memory,
                .memory = size.memory - guard::reserve(size.memory)};
  for (int device = 0; device < size.gpus; ++device) {
    info.devices.push_back({.id = std::to_string(device), .memory = device_memory});
  }
  return info;
}

StandInNode::StandInNode(NodeId id, const NodeInfo& info, Timeline& timeline, Host& host,
                         std::optional<Duration> heartbeat)
    : id_(id), limit_(info.memory_limit), timeline_(&timeline), host_(&host), heartbeat_(heartbeat) {}

void StandInNode::handle(Order&& order) {
  if (dead_) return;
  std::visit(Overloaded{
                 [&](order::Prepare& prepare) { on_prepare(prepare); },
                 [&](order::Start& start) { on_start(std::move(start)); },
                 [&](order::Revoke& revoke) {
                   const auto found = slots_.find(revoke.slot);
                   if (found != slots_.end()) return_queued(found->second, 1);
                 },
                 [&](order::Stop& stop) { on_stop(stop); },
                 [&](order::Retire& retire) {
                   if (auto gone = slots_.extract(retire.slot)) release(gone.mapped());
                   host_->report(id_, report::Retired{retire.slot});
                 },
                 [&](order::Renew& renewal) {
                   if (!lapsed_ || renewal.is_fresh(timeline_->now(), lease_)) renew();
                 },
                 [&](order::Finish&) {
                   crash();
                   host_->report(id_, report::Finished{});
                 },
             },
             order);
}

void StandInNode::signal_tasks() {
  for (const SlotId id : busy_slots()) {
    Slot& slot = slots_.at(id);
    if (slot.ending != Ending::interrupted) end_at(id, slot, timeline_->now(), Ending::done);
  }
}

void StandInNode::signal_rank(int signal) {
  if (dead_) return;
  signalled_ = true;
  host_->report(id_, report::Signalled{signal});
  for (auto& [id, slot] : slots_) return_queued(slot, 1);
}

void StandInNode::crash() {
  dead_ = true;
  for (const SlotId id : busy_slots()) host_->end(id_, slots_.at(id).queue.front(), false);
  slots_.clear();
}

void StandInNode::on_prepare(const order::Prepare& prepare) {
  for (const StepCommand& step : prepare.steps) persistent_.push_back(step.persistent);
  lease_ = prepare.lease;
  renew();
  host_->report(id_, report::Ready{});
  if (heartbeat_) beat();
}

void StandInNode::on_start(order::Start&& start) {
  const SlotId id = start.slot;
  Slot& slot = slots_[id];
  slot.queue.push_back(std::move(start));
  if (slot.queue.size() == 1) begin_next(id);
}

void StandInNode::on_stop(const order::Stop& stop) {
  const auto found = slots_.find(stop.slot);
  if (found == slots_.end() || found->second.queue.empty()) return;
  Slot& slot = found->second;
  return_queued(slot, 1);
  const Instant exits = timeline_->now() + std::min(stop.grace, slot.conduct.stop_delay);
  end_at(stop.slot, slot, std::min(slot.ends, exits), Ending::interrupted);
}

void StandInNode::renew() {
  if (lease_ == Duration{}) return;
  renewed_ = timeline_->now();
  lapsed_ = false;
  timeline_->after(lease_, [this] {
    if (timeline_->now() < renewed_ + lease_) return;
    lapsed_ = true;
    for (const SlotId id : busy_slots()) end_running(id, Ending::lost);
  });
}

void StandInNode::beat() {
  if (dead_ || !heartbeat_) return;
  send_usage();
  timeline_->after(*heartbeat_, [this] { beat(); });
}

void StandInNode::begin_next(SlotId id) {
  Slot& slot = slots_.at(id);
  if (!slot.queue.empty() &&
      (signalled_ || lapsed_ || !has_room(id, slot.queue.front().reservation.memory))) {
    send_usage();
    return_queued(slot, 0);
  }
  if (slot.queue.empty()) {
    if (slot.budget == Bytes{}) slots_.erase(id);
    return;
  }

  const order::Start& start = slot.queue.front();
  release(slot);
  slot.conduct = host_->begin(id_, start);
  slot.budget = start.reservation.memory;
  slot.began = timeline_->now();
  most_ += most_for(slot.budget, slot.conduct);
  const auto [length, ending] = own_end(start, slot.conduct);
  end_at(id, slot, slot.began + length, ending);
  host_->report(id_, report::Began{id, start.attempt, WallTime{slot.began.time_since_epoch()}});
  if (slot.conduct.rise > Duration{} || slot.conduct.peak > slot.budget) look_in({});
}

void StandInNode::end_at(SlotId id, Slot& slot, Instant when, Ending ending) {
  slot.ends = when;
  slot.ending = ending;
  timeline_->after(when - timeline_->now(), [this, id] {
    const auto found = slots_.find(id);
    if (found == slots_.end() || found->second.queue.empty()) return;
    if (found->second.ends == timeline_->now()) end_running(id, found->second.ending);
  });
}

void StandInNode::end_running(SlotId id, Ending ending, bool alone) {
  Slot& slot = slots_.at(id);
  const order::Start& start = slot.queue.front();
  const Duration elapsed = timeline_->now() - slot.began;
  const bool done = ending == Ending::done;
  host_->end(id_, start, done && slot.conduct.ending == Ending::done && elapsed >= slot.conduct.length);
  host_->report(id_, report::Ended{.slot = id,
                                   .attempt = start.attempt,
                                   .ending = ending,
                                   .exit_code = done ? 0 : 1,
                                   .reason = done ? "" : "as simulated",
                                   .elapsed = elapsed,
                                   .cpu_time = from_seconds(to_seconds(elapsed) * slot.conduct.busy_cpus),
                                   .peak = used_by(slot),
                                   .alone = alone,
                                   .inputs = {.size = slot.conduct.input}});
  unconfirmed_.push_back(timeline_->now());
  if (unconfirmed_.size() == 1) timeline_->after(kConfirmation, [this] { confirm(); });

  const bool process_stays =
      persistent_[index_of(start.attempt.task.step)] && (done || ending == Ending::failed);
  if (!process_stays) release(slot);
  slot.queue.erase(slot.queue.begin());
  begin_next(id);
}

void StandInNode::return_queued(Slot& slot, std::size_t kept) {
  for (std::size_t place = kept; place < slot.queue.size(); ++place) {
    host_->report(id_, report::Returned{slot.queue[place].slot, slot.queue[place].attempt});
  }
  slot.queue.resize(std::min(kept, slot.queue.size()));
}

void StandInNode::release(Slot& slot) {
  most_ -= most_for(slot.budget, slot.conduct);
  slot.budget = {};
  slot.conduct = {};
  if (excess_told_ > Bytes{}) look_in({});
}

std::vector<SlotId> StandInNode::busy_slots() const {
  std::vector<SlotId> busy;
  for (const auto& [id, slot] : slots_) {
    if (!slot.queue.empty()) busy.push_back(id);
  }
  return busy;
}

void StandInNode::confirm() {
  if (dead_ || signalled_) return;
  const Instant now = timeline_->now();
  for (; !unconfirmed_.empty() && unconfirmed_.front() + kConfirmation <= now; unconfirmed_.pop_front()) {
    ++confirmed_;
  }
  host_->report(id_, report::Confirmed{confirmed_});
  if (!unconfirmed_.empty()) timeline_->after(kConfirmation, [this] { confirm(); });
}

Bytes StandInNode::used_by(const Slot& slot) const {
  const Duration age = timeline_->now() - slot.began;
  if (slot.queue.empty() || age >= slot.conduct.rise) return slot.conduct.peak;
  return slot.conduct.peak.scaled(to_seconds(age) / to_seconds(slot.conduct.rise));
}

guard::Picture StandInNode::picture() const {
  guard::Picture node{.limit = limit_, .other = own_memory(limit_)};
  node.holders.reserve(slots_.size());
  for (const auto& [id, slot] : slots_) {
    if (slot.budget == Bytes{}) continue;
    const int cpus = slot.queue.empty() ? 0 : slot.queue.front().reservation.cpus;
    node.holders.push_back({id, slot.budget, used_by(slot), (timeline_->now() - slot.began) * cpus});
  }
  return node;
}

bool StandInNode::has_room(SlotId id, Bytes budget) const {
  // Most starts are settled by the first test, which does not visit the slots.
  return most_ + budget <= limit_ - guard::reserve(limit_) || guard::has_room(picture(), id, budget);
}

void StandInNode::send_usage() {
  const guard::Picture node = picture();
  report::Usage usage{.used = guard::used(node), .excess = guard::excess(node)};
  for (const auto& [id, slot] : slots_) {
    if (slot.queue.empty() || slot.budget == Bytes{}) continue;
    usage.busy_cpus += slot.conduct.busy_cpus;
    usage.slots.push_back({id, used_by(slot)});
  }
  usage.clock = timeline_->now().time_since_epoch();
  excess_told_ = usage.excess;
  host_->report(id_, std::move(usage));
}

void StandInNode::look_in(Duration delay) {
  const Instant when = timeline_->now() + delay;
  if (next_look_ && *next_look_ <= when) return;
  next_look_ = when;
  timeline_->after(delay, [this] {
    if (next_look_ == timeline_->now() && !dead_) look();
  });
}

void StandInNode::look() {
  next_look_.reset();
  const bool could_pass = most_ + own_memory(limit_) > guard::level(limit_);
  if (could_pass) {
    for (const guard::Victim& victim : guard::choose_victims(picture())) {
      if (!slots_.at(victim.slot).queue.empty()) {
        end_running(victim.slot, victim.ending, victim.alone);
      } else {
        release(slots_.extract(victim.slot).mapped());
      }
    }
  }
  send_usage();

  double growth = 0;  // Bytes a second.
  Duration wait = Duration::max();
  for (const auto& [id, slot] : slots_) {
    const Duration rise = slot.conduct.rise;
    if (slot.queue.empty() || timeline_->now() >= slot.began + rise) continue;
    growth += static_cast<double>(slot.conduct.peak.count()) / to_seconds(rise);
    wait = std::min(wait, std::max(rise / 16, std::min<Duration>(rise, 1s)));
  }
  if (growth == 0) return;
  if (could_pass) {
    // Growth only slows until the next start, so the level is not reached before this.
    const auto headroom = static_cast<double>((guard::level(limit_) - guard::used(picture())).count());
    wait = from_seconds(std::clamp(headroom / growth, 0.0, to_seconds(wait))) + 1ms;
  }
  look_in(wait);
}

}  // namespace packrun::simulate
