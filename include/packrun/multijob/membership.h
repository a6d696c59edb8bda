#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "packrun/base/async_runner.h"
#include "packrun/multijob/claims.h"
#include "packrun/store/history.h"
#include "packrun/store/journal.h"

namespace packrun::multijob {

/// `job 123 on node7`, or `process 456 on laptop`.
std::string describe(const store::RunOwner& owner);

/// This run's place in the claim log: follows the log and the other members' journals, evicts the dead,
/// and adds this run's entries.
class Membership {
 public:
  /// Whether a run is provably over. It may block.
  using IsGone = std::function<bool(const store::RunOwner&)>;
  struct Listener {
    std::function<void(store::Record&&)> on_record;
    std::function<void(const std::vector<TaskNames>&)> on_holders;
  };

  /// `history` says how far each journal has been read.
  Membership(store::Disk& disk, AsyncRunner& errands, store::JournalWriter& journal, Member self,
             const store::History& history, IsGone is_gone);

  /// Returns when it next wants to be called.
  Instant advance(Instant now);
  /// Passes on what the journals have beyond `history`, from now on.
  void listen(const store::History& history, Listener listener);

  const Member& self() const { return self_; }
  const ClaimTable& claims() const { return claims_; }
  bool is_member() const { return claims_.has(self_.run); }
  bool was_evicted() const { return entered_ && !left_ && !is_member(); }
  /// Of this run's latest entry.
  store::Generation generation() const { return own_generation_; }
  /// Whether no entry or read is under way.
  bool can_propose() const { return started_ && !busy_ && !awaits_entry_; }
  /// Whether all is read that the runs which let tasks go had written by then.
  bool is_caught_up() const;
  /// A member that has written something since `since`, and has opened.
  std::optional<Member> seen_alive(Instant since) const;
  /// Runs that this one has seen evicted, since this was last called.
  std::vector<RunId> take_dead() { return std::exchange(dead_, {}); }
  bool left_properly(RunId run) const;

  /// Fills in the author, generation and journal length. `then` learns whether the entry counts.
  void propose(Claim claim, std::function<void(bool)> then);

 private:
  struct Peer {
    Member member;
    std::uint64_t offset = 0;  // Passed on so far.
    std::uint64_t seen = 0;    // The most that was ever read.
    std::uint64_t required = 0;
    Instant required_at;
    Instant heard_at;  // When it last wrote, or was first known.
    std::optional<Instant> asked_at;
    bool is_alive = false;  // It has written since it was first read.
    bool was_read = false;
    bool planned = false;
    bool asking = false;
    bool gone = false;
    bool left = false;
    bool said_waiting = false;
  };
  struct Exchange;

  void exchange(std::optional<Claim> proposal, std::function<void(bool)> then);
  static void carry_out(Exchange& exchange, store::Disk& disk, store::JournalWriter& journal);
  void take_in(Exchange& exchange);
  void apply(const Claim& claim, Instant now);
  void look_for_dead(Instant now);
  void ask_about(Peer& peer, Instant now);
  void note_history(const store::History& history);

  store::Disk* disk_;
  AsyncRunner* errands_;
  store::JournalWriter* journal_;
  Member self_;
  IsGone is_gone_;
  std::optional<Listener> listener_;
  ClaimTable claims_;
  std::map<RunId, Peer> peers_;
  std::map<RunId, std::pair<std::uint64_t, bool>> in_history_;  // How far read, and whether planned.
  std::vector<RunId> dead_;
  std::uint64_t tail_ = 0;
  store::Generation floor_ = 0;
  store::Generation own_generation_ = 0;
  Instant next_poll_;
  std::optional<Instant> damaged_since_;
  int epoch_ = 0;  // Reads begun before listen() are dropped.
  bool started_ = false;
  bool busy_ = false;
  bool awaits_entry_ = false;  // The next number is taken, by an entry that cannot be read yet.
  bool entered_ = false;
  bool left_ = false;
};

}  // namespace packrun::multijob
