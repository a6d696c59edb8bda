#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/mpi/mpi_transport.h"
#include "runtime/wire.h"

namespace packrun::runtime {

/// How often a rank looks for messages when all it can get is a stop signal or the end.
constexpr Duration kSleeperPause = std::chrono::milliseconds(100);

/// One rank's place in the tree of ranks. It sends its children heartbeats from a thread of its own, so
/// that a busy parent is not taken for a dead one.
class Peers {
 public:
  struct Incoming {
    Rank from{};
    wire::Message message;
  };

  /// At first every rank is a child of the master.
  explicit Peers(MpiTransport& transport);
  ~Peers();

  Rank rank() const { return transport_.rank(); }
  int size() const { return transport_.size(); }

  void adopt(Rank child);
  /// The child has another parent from now on.
  void hand_over(Rank child);
  /// The child is given up for dead.
  void abandon(Rank child);
  void set_parent(Rank parent) { parent_ = parent; }

  void send(Rank to, const wire::Message& message);
  void send_to_parent(const wire::Message& message) { send(parent_, message); }
  /// Never waits. A sleeper's Signal is noted as a stop signal of this process.
  std::vector<Incoming> receive();

  /// How long to sleep before the next receive(). MPI has no way to wait without spinning, so this grows
  /// with the time since the last message.
  Duration pause() const;
  /// For how long the parent has said nothing, less any time that this process was suspended.
  Duration parent_silence() const { return parent_silence_; }

  /// Ends the conversation: for the master, or a rank that got Exit. True if every rank took part.
  bool leave();
  /// Lets the children go, for a rank whose parent is gone.
  void dismiss_children();

 private:
  void beat();
  void stop_beating();
  void tell_children(const wire::Message& message);
  bool gather_children(Duration patience);

  MpiTransport& transport_;
  Rank parent_ = kMasterRank;
  Duration parent_silence_{};
  Instant last_receive_ = monotonic_now();
  Instant last_message_ = monotonic_now();
  bool abandoned_any_ = false;

  std::mutex mutex_;                                 // For transport_ and all below.
  std::map<Rank, bool> children_;                    // Whether it was sent anything since the last beat.
  std::vector<std::pair<Rank, std::string>> early_;  // What arrived during a beat.
  bool beating_ = true;
  std::condition_variable stopped_;
  std::thread heart_;
};

}  // namespace packrun::runtime
