#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "packrun/protocol/messages.h"
#include "packrun/workflow/workflow.h"

namespace packrun::scheduler {

/// What an attempt used, in this run or an earlier one.
struct Observation {
  protocol::Ending ending = protocol::Ending::none;  ///< `none` while it runs: the figures are those so far.
  Bytes input;
  Bytes budget;
  Bytes peak;
  Duration elapsed{};
  std::optional<Bytes> declared;  ///< The task's `memory`.
  std::optional<Bytes> hint;      ///< Its `memory_hint`.
};

struct Budget {
  Bytes memory;
  /// Too little is known yet, so give it at least its CPUs' share of the node that it lands on.
  bool cpu_share = false;
  /// The figure is the `memory_hint`, which no finished task of about this input size has yet tested.
  bool untested_hint = false;
};

/// Learns each step's memory and duration. Every call takes constant time.
class UsageEstimator {
 public:
  explicit UsageEstimator(std::size_t steps);
  UsageEstimator(const UsageEstimator& other);
  UsageEstimator(UsageEstimator&&) noexcept;
  UsageEstimator& operator=(UsageEstimator&&) noexcept;
  ~UsageEstimator();

  void observe(StepId step, const Observation& seen);

  /// For a task's first attempt. The scheduler caps it at `max_memory` and at the largest node.
  Budget budget(StepId step, const workflow::DeclaredResources& declared, Bytes input) const;
  /// For the attempt after one that was stopped for memory. Always more than its budget.
  Bytes raised(StepId step, const Observation& stopped) const;
  /// Whether the step's tasks now get more than they declare, since they kept exceeding it.
  bool outgrew_declared(StepId step) const;

  /// What a task with this much input is expected to take, once one has finished.
  std::optional<Duration> duration(StepId step, Bytes input) const;
  std::optional<Duration> mean_duration(StepId step) const;

  /// Changes whenever an answer for the step may have.
  std::uint64_t version(StepId step) const;

 private:
  class StepEstimator;

  std::vector<StepEstimator> steps_;
  std::vector<double> hints_used_;  // By the first task to finish, of each step that has a hint.
  double hint_scale_ = 1;
};

}  // namespace packrun::scheduler
