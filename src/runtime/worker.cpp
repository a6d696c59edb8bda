#include "runtime/worker.h"

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <optional>
#include <utility>

#include "packrun/base/files.h"
#include "packrun/base/log.h"
#include "packrun/base/overloaded.h"
#include "runtime/node_driver.h"
#include "runtime/roster.h"
#include "runtime/stop_signals.h"

namespace packrun::runtime {
namespace {

using namespace std::chrono_literals;

class Worker {
 public:
  Worker(Peers& peers, std::unique_ptr<node::ForkServer> keepers, const node::StatedCapacity& stated)
      : peers_(peers), keepers_(std::move(keepers)), stated_(stated) {}

  bool run() {
    while (!told_to_exit_) {
      if (peers_.parent_silence() > patience_) {
        if (!sleeping_) {
          log::warning(fmt::format("{}: no word from the master for {}, so this node leaves", host_name(),
                                   to_string(patience_)));
        }
        return false;
      }
      try {
        work_or_wait();
        for (auto& incoming : peers_.receive()) handle(std::move(incoming.message));
      } catch (const std::exception& error) {
        // Exiting would make mpirun end all ranks. Falling silent costs the run only this node.
        log::error(fmt::format("{}: {}", host_name(), error.what()));
        driver_.reset();
      }
    }
    return true;
  }

 private:
  void work_or_wait() {
    if (driver_) {
      if (auto reports = driver_->work(peers_.pause()); !reports.empty()) {
        peers_.send_to_parent(wire::Reports{std::move(reports)});
      }
      return;
    }
    doorbell::wait(sleeping_ ? kSleeperPause : peers_.pause());
    if (sleeping_) {
      for (const int signal : take_stop_signals()) peers_.send_to_parent(wire::Signal{signal});
    }
  }

  void handle(wire::Message message) {
    std::visit(Overloaded{[this](wire::Work& work) { join(work); },
                          [this](wire::Sleep& sleep) {
                            peers_.set_parent(sleep.worker);
                            keepers_.reset();
                            sleeping_ = true;
                          },
                          [this](wire::Orders& batch) { obey(std::move(batch.orders)); },
                          [this](wire::Exit&) { told_to_exit_ = true; }, [](auto&) {}},
               message);
  }

  void join(const wire::Work& work) {
    for (const Rank sleeper : work.sleepers) peers_.adopt(sleeper);
    try {
      capacity_ = capacity_for(work, stated_);
      peers_.send_to_parent(wire::Joined{.info = capacity_->info});
    } catch (const UserError& error) {
      const Diagnostic& first = error.diagnostics().front();
      peers_.send_to_parent(wire::Joined{.problem = first.problem, .fix = first.fix});
    }
  }

  void obey(std::vector<protocol::Order> orders) {
    // Not before the first order, since the master takes no reports until every node has joined.
    if (capacity_) driver_.emplace(*keepers_, *std::exchange(capacity_, std::nullopt));
    for (const protocol::Order& order : orders) {
      if (const auto* prepare = std::get_if<order::Prepare>(&order))
        patience_ = std::max<Duration>(3 * prepare->lease, 10s);
    }
    if (driver_) driver_->handle(std::move(orders));
  }

  Peers& peers_;
  std::unique_ptr<node::ForkServer> keepers_;
  node::StatedCapacity stated_;
  std::optional<node::Capacity> capacity_;  // Between joining and the first order.
  std::optional<NodeDriver> driver_;
  Duration patience_ = 2min;
  bool sleeping_ = false;
  bool told_to_exit_ = false;
};

}  // namespace

bool serve(Peers& peers, std::unique_ptr<node::ForkServer> keepers, const node::StatedCapacity& stated,
           const Environment& environment) {
  peers.send_to_parent(own_hello(environment));
  return Worker(peers, std::move(keepers), stated).run();
}

}  // namespace packrun::runtime
