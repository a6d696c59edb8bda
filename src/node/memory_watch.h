#pragma once

#include <optional>
#include <vector>

#include "node/nvml.h"
#include "node/slot.h"
#include "node/surroundings.h"
#include "packrun/node/guard.h"

namespace packrun::node {

/// The memory guard's eyes and hands. Its decisions are in schedule/guard.h.
class MemoryWatch {
 public:
  MemoryWatch(const Capacity& capacity, ForkServer::Impl& source, Crew& crew, Slots& slots,
              std::vector<protocol::Report>& reports);

  Instant due() const { return std::min(next_sample_, next_heartbeat_); }
  /// Samples, stops tasks if it must, and reports.
  void tick(Instant now);
  /// An attempt is about to begin, so the next sample must not be far off.
  void expect_growth(Instant now);
  /// If not, a Usage that shows why has been reported.
  bool has_room(SlotId id, const Slot& slot);
  /// Adds what the guard knows of an attempt to what its keeper saw.
  void complete(Slot& slot, Outcome& outcome, std::optional<Bytes> max_memory);
  /// Tells the master at once if attempts that have ended took much of the excess with them.
  void report_fall() {
    if (reported_excess_ > Bytes{}) report_change();
  }

  void evict(Slot& slot, Eviction eviction);

 private:
  void sample(Instant now, bool heartbeat);
  void sample_tree(Hand& hand, Instant now, bool of_all_threads);
  static void update(Slot& slot, Bytes used);
  void sample_devices();
  void enforce(Instant now);
  void plan_next_sample(Instant now, Duration cost);
  guard::MemorySnapshot picture(Instant now) const;
  Eviction explain(const guard::Victim& victim, const Slot& slot) const;
  void report_change();
  void report(const guard::MemorySnapshot& node);

  const Capacity& capacity_;
  Crew& crew_;
  Slots& slots_;
  std::vector<protocol::Report>& reports_;
  Surroundings surroundings_;
  std::optional<GpuWatcher> gpus_;
  ProcFile load_{"/proc/loadavg"};
  std::string last_pid_;
  int thorough_samples_ = 0;  // Still to be taken with the children of every thread.
  Instant last_thorough_;

  Surroundings::View view_;
  Instant next_sample_, next_heartbeat_;
  Instant last_heartbeat_ = monotonic_now();
  Duration safe_interval_{}, young_interval_{};
  Bytes reported_excess_;
  double busy_cpus_ = 0;
};

}  // namespace packrun::node
