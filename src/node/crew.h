#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "node/channel.h"
#include "node/source.h"
#include "node/tree_meter.h"

namespace packrun::node {

/// A keeper, as its rank sees it.
struct Hand {
  Hand(std::size_t number, Cell& own_cell, Fd socket)
      : index(number), cell(own_cell), channel(std::move(socket)) {}

  std::size_t index;
  Cell& cell;
  Channel<ToKeeper, FromKeeper> channel;
  bool awaits_room = false;  ///< In its socket.
  bool gone = false;

  std::optional<StepId> step;  ///< Of its last Assign.
  std::vector<int> cpus;       ///< Of its last Pin.
  std::optional<SlotId> slot;
  /// Gets the answer to a RunSetup or Sweep, or null if the keeper died.
  std::function<void(const FromKeeper*)> chore;

  std::optional<TreeMeter> meter;
  TreeUse use;
  Launch sampled = 0;  ///< The launch that `use` is of.
};

/// A node's keepers. They are made as needed, and kept for the next slot.
class Crew {
 public:
  /// Gets null, last of all, when a keeper has gone.
  using Listener = std::function<void(Hand&, const FromKeeper*)>;

  explicit Crew(ForkServer::Impl& source);
  /// Kills what still runs.
  ~Crew();

  /// An idle keeper, if possible one that has this step already.
  Hand& hire(std::optional<StepId> step = {});
  void release(Hand& hand);
  /// Binds the keeper, and so all that it starts.
  void pin(Hand& hand, const std::vector<int>& cpus);
  /// By cell, with gaps.
  const std::vector<std::unique_ptr<Hand>>& hands() const { return hands_; }
  bool empty() const;

  /// Leaves at the next flush().
  void send(Hand& hand, const ToKeeper& message);
  void flush();

  /// Readable when collect() has something to do, or a keeper has had a stop signal.
  int descriptor() const { return events_.get(); }
  void collect(const Listener& listener);

 private:
  void watch(Hand& hand, int operation);
  void push(Hand& hand);

  ForkServer::Impl& source_;
  Fd events_;
  std::vector<std::unique_ptr<Hand>> hands_;
  std::vector<Hand*> idle_, unflushed_;
  std::vector<FromKeeper> arrived_;
};

}  // namespace packrun::node
