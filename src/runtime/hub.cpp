#include "runtime/hub.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <iterator>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "runtime/node_driver.h"
#include "runtime/stop_signals.h"

namespace packrun::runtime {
namespace {

using namespace std::chrono_literals;
using NodeReports = std::vector<std::pair<NodeId, protocol::Report>>;

void append(NodeReports& all, NodeId node, std::vector<protocol::Report> reports) {
  for (protocol::Report& report : reports) all.emplace_back(node, std::move(report));
}

class Hub final : public World {
 public:
  Hub(node::ForkServer& keepers, Roster roster, Peers* peers)
      : roster_(std::move(roster)),
        peers_(peers),
        queued_(roster_.nodes.size()),
        driver_(keepers, roster_.own) {
    for (std::size_t node = 1; node < roster_.ranks.size(); ++node)
      remote_[roster_.ranks[node]] = id_at<NodeId>(node);
    thread_ = std::thread([this] { drive(); });
  }

  ~Hub() override {
    {
      const std::scoped_lock lock(mutex_);
      closing_ = true;
    }
    doorbell::ring();
    thread_.join();
  }

  const std::optional<batch::Allocation>& allocation() const override { return roster_.allocation; }
  const std::vector<protocol::NodeInfo>& nodes() const override { return roster_.nodes; }

  void send(NodeId node, protocol::Order order) override {
    auto& queue = queued_.at(index_of(node));
    if (queue.empty()) with_orders_.push_back(node);
    queue.push_back(std::move(order));
  }

  NodeReports receive(Duration longest) override {
    flush();
    const Instant deadline = monotonic_now() + std::min<Duration>(longest, 1h);
    NodeReports reports;
    for (bool woken = false;;) {
      if (peers_ != nullptr) collect_remote(reports);
      Duration wait = reports.empty() && !woken ? deadline - monotonic_now() : Duration{};
      const bool last = wait <= Duration{};
      if (peers_ != nullptr) wait = std::min(wait, remote_.empty() ? kSleeperPause : peers_->pause());
      woken = collect_local(reports, wait);
      if (last || (peers_ == nullptr && (woken || !reports.empty()))) return reports;
    }
  }

  void wake() override {
    {
      const std::scoped_lock lock(mutex_);
      woken_ = true;
    }
    news_.notify_one();
  }

  void abandon(NodeId node) override {
    const Rank rank = roster_.ranks.at(index_of(node));
    if (remote_.erase(rank) > 0) peers_->abandon(rank);
  }

 private:
  void flush() {
    for (const NodeId node : std::exchange(with_orders_, {})) {
      std::vector<protocol::Order> orders = std::exchange(queued_[index_of(node)], {});
      if (const Rank rank = roster_.ranks[index_of(node)]; rank == kMasterRank) {
        {
          const std::scoped_lock lock(mutex_);
          std::move(orders.begin(), orders.end(), std::back_inserter(local_orders_));
        }
        doorbell::ring();
      } else if (remote_.contains(rank)) {
        peers_->send(rank, wire::Orders{std::move(orders)});
      }
    }
  }

  void collect_remote(NodeReports& reports) {
    for (auto& [from, message] : peers_->receive()) {
      auto* batch = std::get_if<wire::Reports>(&message);
      if (const auto node = remote_.find(from); batch != nullptr && node != remote_.end()) {
        append(reports, node->second, std::move(batch->reports));
      }
    }
  }

  /// Returns whether wake() was called.
  bool collect_local(NodeReports& reports, Duration longest) {
    std::unique_lock lock(mutex_);
    if (longest > Duration{})
      news_.wait_for(lock, longest, [this] { return woken_ || failure_ || !local_reports_.empty(); });
    if (failure_) std::rethrow_exception(failure_);
    append(reports, NodeId{0}, std::exchange(local_reports_, {}));
    return std::exchange(woken_, false);
  }

  void drive() {
    try {
      for (std::vector<protocol::Report> reports;; reports = driver_.work(1min)) {
        std::vector<protocol::Order> orders;
        {
          const std::scoped_lock lock(mutex_);
          if (closing_) return;
          std::move(reports.begin(), reports.end(), std::back_inserter(local_reports_));
          orders.swap(local_orders_);
        }
        if (!reports.empty()) news_.notify_one();
        driver_.handle(std::move(orders));
      }
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      failure_ = std::current_exception();
      news_.notify_one();
    }
  }

  Roster roster_;
  Peers* peers_;
  std::map<Rank, NodeId> remote_;                     // Less those abandoned.
  std::vector<std::vector<protocol::Order>> queued_;  // By NodeId.
  std::vector<NodeId> with_orders_;
  NodeDriver driver_;

  std::mutex mutex_;  // For all below.
  std::condition_variable news_;
  std::vector<protocol::Order> local_orders_;
  std::vector<protocol::Report> local_reports_;
  std::exception_ptr failure_;
  bool woken_ = false;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<World> make_hub(node::ForkServer& keepers, Roster roster, Peers* peers) {
  return std::make_unique<Hub>(keepers, std::move(roster), peers);
}

}  // namespace packrun::runtime
