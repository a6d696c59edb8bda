#include "runtime/peers.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "packrun/base/encoding.h"
#include "packrun/base/error.h"
#include "runtime/stop_signals.h"

namespace packrun::runtime {
namespace {

using namespace std::chrono_literals;

constexpr Duration kBeat = 1s;
constexpr Duration kShortestPause = 200us;
/// A message waits half of this on average, and an idle rank wakes 125 times a second.
constexpr Duration kLongestPause = 8ms;
/// The master also keeps the journal, so it must wake less often to stay under 1% of a core.
constexpr Duration kLongestMasterPause = 11ms;
/// How long each level of the tree waits for the one beneath it at the end.
constexpr Duration kFarewell = 4s;

}  // namespace

Peers::Peers(MpiTransport& transport) : transport_(transport) {
  if (rank() != kMasterRank) return;
  for (int child = 1; child < size(); ++child) adopt(Rank{child});
}

Peers::~Peers() { stop_beating(); }

void Peers::adopt(Rank child) {
  const std::scoped_lock lock(mutex_);
  children_.emplace(child, true);
  if (!heart_.joinable()) heart_ = std::thread([this] { beat(); });
}

void Peers::hand_over(Rank child) {
  const std::scoped_lock lock(mutex_);
  children_.erase(child);
}

void Peers::abandon(Rank child) {
  hand_over(child);
  abandoned_any_ = true;
}

void Peers::send(Rank to, const wire::Message& message) {
  std::string bytes = encode(message);
  last_message_ = monotonic_now();
  const std::scoped_lock lock(mutex_);
  transport_.send(to, std::move(bytes));
  if (const auto child = children_.find(to); child != children_.end()) child->second = true;
}

std::vector<Peers::Incoming> Peers::receive() {
  std::vector<std::pair<Rank, std::string>> arrived;
  {
    const std::scoped_lock lock(mutex_);
    arrived = std::exchange(early_, {});
    for (auto& message : transport_.receive()) arrived.push_back(std::move(message));
  }
  const Instant now = monotonic_now();
  parent_silence_ += std::min(now - std::exchange(last_receive_, now), kBeat);
  std::vector<Incoming> incoming;
  for (auto& [from, bytes] : arrived) {
    if (from == parent_) parent_silence_ = {};
    auto decoded = decode<wire::Message>(bytes);
    if (!decoded)
      throw UserError("the ranks do not understand each other",
                      "start the same build of packrun on every node");
    wire::Message& message = *decoded;
    if (const auto* signal = std::get_if<wire::Signal>(&message)) {
      note_stop_signal(signal->number, SignalPath::sleeper);
    } else if (!std::holds_alternative<wire::Beat>(message)) {
      last_message_ = now;
      incoming.push_back({from, std::move(message)});
    }
  }
  return incoming;
}

Duration Peers::pause() const {
  const Duration longest = rank() == kMasterRank ? kLongestMasterPause : kLongestPause;
  return std::clamp(monotonic_now() - last_message_, kShortestPause, longest);
}

void Peers::beat() {
  const std::string beat = encode(wire::Message(wire::Beat{}));
  std::unique_lock lock(mutex_);
  while (!stopped_.wait_for(lock, kBeat, [this] { return !beating_; })) {
    for (auto& [child, was_sent] : children_) {
      if (!std::exchange(was_sent, false)) transport_.send(child, beat);
    }
    // Sends leave only while MPI is called.
    for (auto& message : transport_.receive()) early_.push_back(std::move(message));
  }
}

void Peers::stop_beating() {
  {
    const std::scoped_lock lock(mutex_);
    beating_ = false;
  }
  stopped_.notify_one();
  if (heart_.joinable()) heart_.join();
}

void Peers::tell_children(const wire::Message& message) {
  for (const auto& entry : children_) send(entry.first, message);
}

bool Peers::gather_children(Duration patience) {
  stop_beating();
  tell_children(wire::Exit{});
  std::set<Rank> awaited;
  for (const auto& entry : children_) awaited.insert(entry.first);
  bool whole = !abandoned_any_;
  for (const Instant deadline = monotonic_now() + patience; !awaited.empty() && monotonic_now() < deadline;) {
    std::this_thread::sleep_for(pause());
    for (const auto& [from, message] : receive()) {
      if (const auto* leaving = std::get_if<wire::Leaving>(&message)) {
        awaited.erase(from);
        whole = whole && leaving->whole;
      }
    }
  }
  for (const Rank silent : awaited) children_.erase(silent);
  return whole && awaited.empty();
}

bool Peers::leave() {
  const bool is_master = rank() == kMasterRank;
  bool whole = gather_children(is_master ? 2 * kFarewell : kFarewell);
  if (!is_master) {
    send_to_parent(wire::Leaving{whole});
    std::optional<bool> verdict;
    for (const Instant deadline = monotonic_now() + 3 * kFarewell; !verdict && monotonic_now() < deadline;) {
      std::this_thread::sleep_for(pause());
      for (const auto& incoming : receive()) {
        if (const auto* release = std::get_if<wire::Release>(&incoming.message)) verdict = release->whole;
      }
    }
    whole = verdict.value_or(false);
  }
  tell_children(wire::Release{whole});
  receive();
  return whole;
}

void Peers::dismiss_children() {
  gather_children(kFarewell);
  tell_children(wire::Release{false});
  receive();
}

}  // namespace packrun::runtime
