#pragma once

#include <cstdint>

#include "controller/lease_manager.h"

namespace packrun::controller {

/// Flushes the journal a few times a second, off the loop, and adds the heartbeats that keep it moving.
class JournalFlusher {
 public:
  JournalFlusher(RunContext& run, LeaseManager& leases) : run_(run), leases_(leases) {}

  /// A run that is `stopping` may be killed at any moment, and flushes more often.
  void advance(bool stopping, Instant now);
  void flush_at(Instant when) { next_flush_ = when; }
  void heartbeat_at(Instant when) { next_heartbeat_ = when; }

 private:
  void write_heartbeat(Instant now);

  RunContext& run_;
  LeaseManager& leases_;
  Instant next_flush_, next_heartbeat_;
  std::int64_t heartbeats_ = 0;
  bool flushing_ = false;
};

}  // namespace packrun::controller
