#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "controller/action_executor.h"
#include "packrun/multijob/membership.h"

namespace packrun::controller {

/// Shares an open run's tasks with the other members: tells its scheduler what they hold and have done,
/// and claims and releases for it.
class WorkSharing {
 public:
  WorkSharing(multijob::Membership& membership, ActionExecutor& work, const workflow::Workflow& workflow);
  WorkSharing(const WorkSharing&) = delete;
  WorkSharing& operator=(const WorkSharing&) = delete;

  /// Proposes at most one entry. Call it only when all that is settled is in the journal.
  Instant advance(Instant now);
  /// Whether, since `since`, it has found nothing to claim and nothing to settle with the others.
  bool wants_nothing(Instant since) const { return content_at_ && *content_at_ >= since && !owed_; }
  bool is_alone() const { return !sharing_ && membership_->claims().size() == 1; }

 private:
  /// What was heard of a task that a reading has yet to bring here.
  struct Early {
    store::TaskState state = store::TaskState::pending;
    bool may_stay_done = false;
    std::vector<store::Record> records;
  };
  using Name = std::pair<std::string, std::string>;

  void on_record(store::Record&& record);
  void on_launch(const record::AttemptStart& launch, const record::Ended* ended, store::Record& record);
  void on_marked(const record::Marked& marked);
  void on_items(record::ItemsRead&& read);
  void on_holders(const std::vector<multijob::TaskNames>& tasks);
  void on_added(const std::vector<graph::TaskRange>& spans);
  void update_holder(TaskId task, std::string_view item);
  bool is_open_to_peers(TaskId task) const;
  multijob::Claim claim_of(multijob::Claim::Kind kind, const scheduler::ClaimSet& holdings) const;
  void release_surplus(Instant now);
  void take(Instant now);
  void set_counters(std::vector<int> counters);

  multijob::Membership* membership_;
  ActionExecutor* work_;
  const workflow::Workflow* workflow_;
  std::map<Name, Early> early_;
  std::unordered_map<TaskId, scheduler::RetryState, graph::TaskIdHash> pasts_;
  std::optional<multijob::Claim> owed_;  // The scheduler has let these go, so it is proposed until it counts.
  std::vector<int> counters_;
  Instant next_wish_, next_surplus_;
  std::optional<Instant> content_at_;
  bool sharing_ = false;
};

}  // namespace packrun::controller
