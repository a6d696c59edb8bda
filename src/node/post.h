#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "node/channel.h"
#include "node/children.h"

namespace packrun::node {

/// Why a keeper ended a command that would have gone on.
enum class Cut : std::uint8_t { none, timeout, stop, evicted, lost };

/// How a command is ended before its time.
struct Limits {
  Instant timeout = Instant::max();
  int stop_signal = SIGTERM;
  Duration timeout_grace{};
};

/// Where a keeper waits: on its rank and its children at once.
class Post {
 public:
  using Condition = std::function<bool()>;

  /// Does what is due, whenever the keeper is about to wait, and returns when more will be.
  using Errands = std::function<Instant()>;

  Post(Fd socket, Board& board, Cell& cell, Errands errands);

  Children& children() { return children_; }
  Board& board() { return board_; }
  Cell& cell() { return cell_; }

  /// The next piece of work, in the order sent.
  std::optional<ToKeeper> take();
  bool has_work() const { return !work_.empty(); }
  /// The rank has gone, or has said Finish.
  bool dismissed() const { return dismissed_; }
  bool connected() const { return connected_; }
  /// Whether the guard has chosen the latest launch. True only once.
  bool take_eviction();

  /// Reports wait for company for a few milliseconds, while there is enough queued to stay busy.
  void send(const FromKeeper& message);
  void flush();
  /// Sends all that is left, unless the rank does not take it for a while.
  void flush_fully();

  /// Deals with one round of events, or returns at `deadline`.
  void wait(Instant deadline);
  /// Waits until `finished`, or until `deadline`, which is no cut. A command that is told to stop has
  /// its grace here, until all its processes have ended. After a cut the caller kills what is left.
  Cut watch(const Limits& limits, const Condition& finished, Instant deadline = Instant::max());
  /// As watch(), for `finally`, which is not told to stop but has only a little while from then on.
  Cut watch_cleanup(Instant timeout, const Condition& finished);

 private:
  void hear(ToKeeper message);
  void return_queued();
  /// A reason to kill at once.
  Cut verdict(Instant now);

  Channel<FromKeeper, ToKeeper> channel_;
  Board& board_;
  Cell& cell_;
  Errands errands_;
  Children children_;
  std::vector<ToKeeper> arrived_;
  std::deque<ToKeeper> work_;
  std::optional<Instant> kill_at_;  // Set by Stop.
  bool connected_ = true;
  bool dismissed_ = false;
  std::optional<Instant> send_by_;
  std::size_t unsent_ends_ = 0;
};

}  // namespace packrun::node
