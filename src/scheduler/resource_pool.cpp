#include "packrun/scheduler/resource_pool.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "packrun/base/error.h"

namespace packrun::scheduler {
namespace {

Bytes share_per_cpu(const protocol::NodeInfo& node) { return node.memory / std::max(node.cpus, 1); }

Bytes largest_device_of(const protocol::NodeInfo& node) {
  Bytes most;
  for (const protocol::Device& device : node.devices) most = std::max(most, device.memory);
  return most;
}

/// A device of unknown size is never shared.
bool would_share(const protocol::Device& device, const ResourceRequest& ask) {
  return ask.gpu_memory > Bytes{} && device.memory > Bytes{};
}

}  // namespace

bool ResourceRequest::within(const ResourceRequest& other) const {
  const bool devices =
      gpus == 0 || gpu_memory == other.gpu_memory || (gpu_memory > Bytes{} && gpu_memory < other.gpu_memory);
  // Tasks with GPUs may use room that is kept from those without.
  return cpus <= other.cpus && memory <= other.memory && (!share || other.share) && gpus <= other.gpus &&
         (gpus > 0) == (other.gpus > 0) && devices;
}

ResourcePool::ResourcePool(std::vector<protocol::NodeInfo> nodes)
    : leaves_(std::bit_ceil(nodes.size())), tree_(2 * leaves_) {
  for (protocol::NodeInfo& node : nodes) {
    Room& added = rooms_.emplace_back(Room{.cpus = node.cpus, .memory = node.memory});
    for (const protocol::Device& device : node.devices) added.devices.push_back({.free = device.memory});
    added.info = std::move(node);
  }
  list_kinds();
}

void ResourcePool::list_kinds() {
  const auto covers = [&](NodeId a, NodeId b) {
    return info(b).resources().fits_in(info(a).resources()) &&
           largest_device_of(info(b)) <= largest_device_of(info(a));
  };
  const auto offer = [&](std::vector<NodeId>& kinds, NodeId node) {
    if (std::any_of(kinds.begin(), kinds.end(), [&](NodeId kind) { return covers(kind, node); })) return;
    std::erase_if(kinds, [&](NodeId kind) { return covers(node, kind); });
    kinds.push_back(node);
  };
  usable_kinds_.clear();
  total_ = {};
  for (std::size_t i = 0; i < rooms_.size(); ++i) {
    offer(kinds_, id_at<NodeId>(i));
    if (rooms_[i].struck_off) continue;
    offer(usable_kinds_, id_at<NodeId>(i));
    const Resources has = rooms_[i].info.resources();
    total_ = {total_.cpus + has.cpus, total_.memory + has.memory, total_.gpus + has.gpus};
  }
}

Resources ResourcePool::reserved(NodeId node) const {
  const Room& at = room(node);
  const auto used = std::count_if(at.devices.begin(), at.devices.end(),
                                  [](const DeviceUse& device) { return device.users > 0; });
  return {at.info.cpus - at.cpus, at.info.memory - at.memory, static_cast<int>(used)};
}

Resources ResourcePool::most_free() const { return {tree_[1].cpus, tree_[1].memory, tree_[1].gpus}; }

Bytes ResourcePool::memory_for(NodeId node, const ResourceRequest& ask) const {
  return ask.share ? std::max(ask.memory, share_per_cpu(info(node)) * ask.cpus) : ask.memory;
}

int ResourcePool::devices_for(const Room& room, const ResourceRequest& ask) {
  int count = 0;
  for (std::size_t i = 0; i < room.devices.size(); ++i) {
    const DeviceUse& use = room.devices[i];
    if (would_share(room.info.devices[i], ask) ? use.free >= ask.gpu_memory : use.users == 0) ++count;
  }
  return count;
}

Resources ResourcePool::kept(NodeId node, const ResourceRequest& ask, Instant ends) const {
  const Room& at = room(node);
  if (at.hold && ends > at.hold_due) return {at.hold->cpus, memory_for(node, *at.hold), at.hold->gpus};
  if (ask.gpus > 0 || !gpu_ask_ || at.devices.empty() || !could_fit(node, *gpu_ask_)) return {};
  const int tasks =
      static_cast<int>(std::min<std::int64_t>(gpu_count_, devices_for(at, *gpu_ask_) / gpu_ask_->gpus));
  return {tasks * gpu_ask_->cpus, memory_for(node, *gpu_ask_) * tasks, 0};
}

bool ResourcePool::fits(NodeId node, const ResourceRequest& ask, const Resources& others) const {
  const Room& at = room(node);
  return at.open && ask.cpus + others.cpus <= at.cpus &&
         memory_for(node, ask) + others.memory + at.excess <= at.memory &&
         (ask.gpus == 0 || ask.gpus + others.gpus <= devices_for(at, ask));
}

bool ResourcePool::may_stay(NodeId node, const ResourceRequest& ask) const {
  const Room& at = room(node);
  const Resources others = kept(node, ask, Instant::max());
  return at.open && others.cpus <= at.cpus && others.memory + at.excess <= at.memory &&
         (ask.gpus == 0 || others.gpus == 0);
}

bool ResourcePool::would_fit(NodeId node, const ResourceRequest& ask, const Resources& freed) const {
  const Room& at = room(node);
  return at.open && could_fit(node, ask) && ask.cpus <= at.cpus + freed.cpus &&
         memory_for(node, ask) <= at.memory + freed.memory && ask.gpus <= devices_for(at, ask) + freed.gpus;
}

bool ResourcePool::could_fit(NodeId node, const ResourceRequest& ask) const {
  const protocol::NodeInfo& has = info(node);
  const auto large_enough = [&](const protocol::Device& device) {
    return !would_share(device, ask) || device.memory >= ask.gpu_memory;
  };
  return ask.cpus <= has.cpus && ask.memory <= has.memory &&
         ask.gpus <= std::count_if(has.devices.begin(), has.devices.end(), large_enough);
}

std::optional<NodeId> ResourcePool::find(const ResourceRequest& ask, Epoch since, std::optional<NodeId> held,
                                         Instant ends) const {
  if (held && fits(*held, ask, {})) return held;
  return search(1, ask, all_grew_ > since ? 0 : since, ends);
}

std::optional<NodeId> ResourcePool::search(std::size_t at, const ResourceRequest& ask, Epoch since,
                                           Instant ends) const {
  const Best& best = tree_[at];
  if (best.grew <= since || (ask.share ? best.shares : best.cpus) < ask.cpus || best.memory < ask.memory ||
      best.gpus < ask.gpus) {
    return std::nullopt;
  }
  if (at >= leaves_) {
    const auto node = id_at<NodeId>(at - leaves_);
    return fits(node, ask, kept(node, ask, ends)) ? std::optional(node) : std::nullopt;
  }
  const std::size_t first = tree_[2 * at + 1].cpus > tree_[2 * at].cpus ? 2 * at + 1 : 2 * at;
  if (const auto node = search(first, ask, since, ends)) return node;
  return search(first ^ 1U, ask, since, ends);
}

void ResourcePool::update(NodeId node, bool grew) {
  const Room& changed = room(node);
  std::size_t at = leaves_ + index_of(node);
  Best leaf{.grew = grew ? ++epoch_ : tree_[at].grew};
  if (changed.open && changed.cpus > 0 && changed.memory >= changed.excess) {
    leaf.cpus = changed.cpus;
    leaf.memory = changed.memory - changed.excess;
    const std::int64_t share = std::max<std::int64_t>(share_per_cpu(changed.info).count(), 1);
    leaf.shares = static_cast<int>(std::min<std::int64_t>(leaf.cpus, leaf.memory.count() / share));
    for (const DeviceUse& use : changed.devices) leaf.gpus += use.users == 0 || use.free > Bytes{} ? 1 : 0;
  }
  tree_[at] = leaf;
  for (at /= 2; at > 0; at /= 2) {
    const Best& a = tree_[2 * at];
    const Best& b = tree_[2 * at + 1];
    tree_[at] = {std::max(a.cpus, b.cpus), std::max(a.shares, b.shares), std::max(a.gpus, b.gpus),
                 std::max(a.memory, b.memory), std::max(a.grew, b.grew)};
  }
}

protocol::Reservation ResourcePool::reserve(NodeId node, const ResourceRequest& ask) {
  Room& at = room(node);
  protocol::Reservation taken{.cpus = ask.cpus, .memory = memory_for(node, ask)};
  if (ask.gpus > 0) {
    std::vector<std::uint32_t>& chosen = taken.devices;
    for (std::uint32_t i = 0; i < at.devices.size(); ++i) {
      const DeviceUse& use = at.devices[i];
      if (would_share(at.info.devices[i], ask) ? use.free >= ask.gpu_memory : use.users == 0) {
        chosen.push_back(i);
      }
    }
    ensure(std::ssize(chosen) >= ask.gpus, "no device is overbooked");
    std::stable_sort(chosen.begin(), chosen.end(), [&](std::uint32_t a, std::uint32_t b) {
      return at.devices[a].users < at.devices[b].users;
    });
    chosen.resize(static_cast<std::size_t>(ask.gpus));
    for (const std::uint32_t i : chosen) {
      const bool shares = would_share(at.info.devices[i], ask);
      if (shares) taken.gpu_memory = ask.gpu_memory;
      ++at.devices[i].users;
      at.devices[i].free = shares ? at.devices[i].free - ask.gpu_memory : Bytes{};
    }
  }
  at.cpus -= taken.cpus;
  at.memory -= taken.memory;
  ensure(at.cpus >= 0 && at.memory >= Bytes{}, "no node is overbooked");
  // Taking a device may free what was kept for its task.
  update(node, ask.gpus > 0);
  return taken;
}

void ResourcePool::release(NodeId node, const protocol::Reservation& reservation) {
  Room& at = room(node);
  at.cpus += reservation.cpus;
  at.memory += reservation.memory;
  for (const std::uint32_t i : reservation.devices) {
    DeviceUse& use = at.devices[i];
    use.free = --use.users == 0 ? at.info.devices[i].memory : use.free + reservation.gpu_memory;
  }
  update(node, true);
}

void ResourcePool::set_open(NodeId node, bool open) {
  open = open && !room(node).struck_off;
  if (std::exchange(room(node).open, open) != open) update(node, open);
}

void ResourcePool::exclude(NodeId node) {
  set_open(node, false);
  room(node).struck_off = true;
  list_kinds();
}

void ResourcePool::set_excess(NodeId node, Bytes excess) {
  const Bytes before = std::exchange(room(node).excess, excess);
  if (before != excess) update(node, excess < before);
}

std::vector<NodeId> ResourcePool::nearest_to_having(const ResourceRequest& ask) const {
  constexpr std::ptrdiff_t kFew = 4;
  std::vector<std::pair<double, NodeId>> lacks;
  for (std::size_t i = 0; i < rooms_.size(); ++i) {
    const Room& at = rooms_[i];
    const auto node = id_at<NodeId>(i);
    if (!at.open || at.hold || !could_fit(node, ask)) continue;
    // The share of what is taken that must come back first.
    const Resources taken = reserved(node);
    const double lacking = std::max(
        {static_cast<double>(ask.cpus - at.cpus) / std::max(taken.cpus, 1),
         (memory_for(node, ask) + at.excess - at.memory) / std::max(taken.memory + at.excess, Bytes{1}),
         static_cast<double>(ask.gpus - devices_for(at, ask)) / std::max(taken.gpus, 1)});
    lacks.emplace_back(lacking, node);
  }
  const auto last = lacks.begin() + std::min(kFew, std::ssize(lacks));
  std::partial_sort(lacks.begin(), last, lacks.end());
  std::vector<NodeId> nearest;
  for (auto each = lacks.begin(); each != last; ++each) nearest.push_back(each->second);
  return nearest;
}

void ResourcePool::hold(NodeId node, const ResourceRequest& ask, Instant due) {
  room(node).hold = ask;
  room(node).hold_due = due;
}

bool ResourcePool::is_held_for(NodeId node, const ResourceRequest& ask, Instant now) const {
  return room(node).hold == ask && now <= room(node).hold_due;
}

void ResourcePool::unhold(NodeId node) {
  room(node).hold.reset();
  update(node, true);
}

void ResourcePool::keep_for_gpus(const std::optional<ResourceRequest>& ask, std::int64_t count) {
  constexpr std::int64_t kMostDevices = 64;
  count = std::min(count, kMostDevices);
  if (gpu_ask_ && (ask != gpu_ask_ || count < gpu_count_)) all_grew_ = ++epoch_;
  gpu_ask_ = ask;
  gpu_count_ = count;
}

std::optional<Bytes> ResourcePool::largest_memory(const ResourceRequest& ask, Among among) const {
  ResourceRequest bare = ask;
  bare.memory = {};
  std::optional<Bytes> most;
  for (const NodeId node : among == Among::all ? kinds_ : usable_kinds_) {
    if (could_fit(node, bare)) most = std::max(most.value_or(Bytes{}), info(node).memory);
  }
  return most;
}

Resources ResourcePool::largest() const {
  Resources most;
  for (const NodeId node : kinds_) {
    const Resources has = info(node).resources();
    most = {std::max(most.cpus, has.cpus), std::max(most.memory, has.memory), std::max(most.gpus, has.gpus)};
  }
  return most;
}

Bytes ResourcePool::largest_device() const {
  Bytes most;
  for (const NodeId node : kinds_) most = std::max(most, largest_device_of(info(node)));
  return most;
}

double ResourcePool::share_of(const ResourceRequest& ask) const {
  double devices = ask.gpus;
  if (ask.gpu_memory > Bytes{} && largest_device() > Bytes{}) devices *= ask.gpu_memory / largest_device();
  return std::max({static_cast<double>(ask.cpus) / std::max(total_.cpus, 1),
                   ask.memory / std::max(total_.memory, Bytes{1}), devices / std::max(total_.gpus, 1)});
}

}  // namespace packrun::scheduler
