#pragma once

#include <chrono>
#include <set>
#include <string>

#include "ledger.h"
#include "support/memory_disk.h"

namespace packrun::faults {

constexpr Duration kLease = std::chrono::seconds{6};

/// What the jobs of one seed share.
struct World {
  World(std::uint64_t seed, Coverage& counts, Sabotage planted, const Narrator& narrator)
      : dice(seed), study(dice), ledger(study, timeline, narrator), coverage(&counts), sabotage(planted) {}

  void count(const std::string& what) const { ++(*coverage)[what]; }

  Dice dice;
  simulate::EventQueue timeline;
  Study study;
  Ledger ledger;
  Coverage* coverage;
  Sabotage sabotage;
  store::MemoryFileSystem files;
  Duration file_delay{};       ///< Until a host's writes show on the others.
  std::set<std::string> gone;  ///< The jobs that the batch system says are over.
};

}  // namespace packrun::faults
