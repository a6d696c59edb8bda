#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "scheduler/placement/limit_counters.h"
#include "scheduler/placement/rank_group.h"
#include "scheduler/placement/slot_table.h"
#include "scheduler/queues/ready_queues.h"

namespace packrun::scheduler {

/// A reservation on one node, in which attempts from one ready queue run one after another. It closes with
/// its last attempt, unless its step is persistent: it then keeps an idle process until it is retired.
/// An attempt with ranks has a slot on each of its nodes, and they close together. Its lead stands for it.
struct Slot {
  struct Entry {
    protocol::AttemptId id;
    std::uint32_t generation = 0;
    Hash parents = 0;
  };
  /// One that is `closing` is from an earlier plan, and takes no more attempts.
  enum class State : std::uint8_t { open, closing, stopping, retiring };
  /// How far the first of `attempts` is. Nothing is prefetched behind one that is running long.
  enum class Front : std::uint8_t { not_begun, running, on_record, running_long };

  NodeId node{};
  ReadyQueue* queue = nullptr;
  ResourceRequest request;  ///< For this node, so without ranks.
  protocol::Reservation reservation;
  std::vector<Entry> attempts;  ///< The first is running or about to. The others are prefetched.
  Instant since;                ///< When the first attempt began, or the slot fell idle.
  std::optional<Duration> declared_time;
  WallTime began;
  protocol::LogLocation log;
  protocol::AttemptSources sources;
  std::shared_ptr<RankGroup> group;  ///< If the attempt has ranks.
  bool is_member = false;
  State state = State::open;
  Front front = Front::not_begun;
  bool revoked = false;  ///< Its node has been asked to return the attempts that have not begun.
  bool measures_memory_hint = false;
  bool timed = false;           ///< It is in the list that Slots::find_long_attempts() looks at.
  bool needs_prefetch = false;  ///< It is in its queue's `need_prefetch`.

  bool has_begun() const { return front != Front::not_begun; }
  bool accepts_tasks() const { return state == State::open && !revoked; }
  Attempt first_attempt() const;
};

/// The open slots of all nodes. It follows what nodes report of them, and orders them stopped or retired.
/// A report that is repeated, or about a slot that has closed, changes nothing.
class Slots {
 public:
  Slots(const workflow::Workflow& workflow, ResourcePool& pool, const Deadline& deadline,
        LimitCounters& counters, ReadyQueues& queues, Actions& actions)
      : workflow_(workflow),
        pool_(pool),
        deadline_(deadline),
        counters_(counters),
        queues_(queues),
        actions_(actions),
        by_node_(pool.size()),
        idle_(workflow.steps.size()),
        stopped_for_deadline_(workflow.steps.size()) {}

  /// Begins to load what closing the slot will read.
  void preload_slot(SlotId id, NodeId node) const {
    table_.preload_place(id);
    const std::vector<SlotId>& neighbours = on_node(node);
    for (std::size_t i = 0; i < neighbours.size(); i += kCacheLine / sizeof(SlotId)) preload(neighbours[i]);
  }
  Slot* find(SlotId id) { return table_.find(id); }
  const Slot& at(SlotId id) const { return table_.at(id); }
  /// Without members.
  std::vector<SlotId> ids() const;
  const std::vector<SlotId>& on_node(NodeId node) const { return by_node_[index_of(node)]; }
  /// The idle slots of a persistent step.
  const std::vector<SlotId>& idle(StepId step) const { return idle_[index_of(step)]; }
  /// How many slots have attempts.
  std::int64_t busy() const { return busy_; }
  bool any_retiring() const { return retiring_ > 0; }
  const LimitCounters& counters() const { return counters_; }

  /// Reserves what the queue's present request comes to on the node.
  SlotId open(NodeId node, ReadyQueue& queue);
  /// Does so on each node, for a request with ranks. Returns the lead.
  SlotId open(const Placement& placement, ReadyQueue& queue);
  /// Gives an idle slot to a queue of its step.
  void reuse(SlotId id, ReadyQueue& queue);
  /// Adds an attempt that has been ordered to start.
  void push(SlotId id, const Slot::Entry& entry, Instant now);

  /// Returns false if the report is not news, or is a member's.
  bool on_began(report::Began&& began, Instant now);
  /// Each of these two removes an attempt, unless the report is not news. Call after_removal() if it did.
  std::optional<Attempt> take_ended(report::Ended&& ended);
  bool take_returned(const report::Returned& returned);
  /// Closes the slot, leaves it idle or asks for a prefetch.
  void after_removal(SlotId id, Instant now);
  void on_retired(SlotId id);
  /// Takes the time in which the running attempt was stopped out of its age.
  void limit_age(SlotId id, Duration elapsed, Instant now);
  /// Closes a slot of a lost node, whatever it holds, or a lead and its members.
  void abandon(SlotId id);

  /// Asks the node to return the attempts that have not begun.
  void revoke(SlotId id);
  /// Stops the running attempt, with its step's grace but at most `longest_grace`. An idle slot is retired.
  void stop(SlotId id, Duration longest_grace = Duration::max());
  void retire(SlotId id);
  void retire_all_idle();
  Duration longest_grace() const;

  /// Takes the slots of another plan, each of which has one attempt that has begun.
  void take_over(Slots& old, const TaskMapping& mapped);
  /// Puts the running attempt on record.
  void record(SlotId id, Instant now);
  /// Puts attempts that have run for a while on record, and takes back the tasks that wait behind overdue
  /// ones.
  void find_long_attempts(Instant now);
  void on_deadline_changed(Instant now);
  /// Stops each step's slots when only its grace is left of the job's time.
  void stop_before_deadline(Instant now);

 private:
  const workflow::Step& step_of(const Slot& slot) const { return workflow_.step(slot.queue->step); }
  Slot* find_with_first(SlotId id, protocol::AttemptId first);
  void ask_for_prefetch(SlotId id, Slot& slot);
  SlotId add(NodeId node, ReadyQueue& queue, const ResourceRequest& request);
  void count_open(SlotId id);
  void remove(SlotId id);
  void close(SlotId id);

  const workflow::Workflow& workflow_;
  ResourcePool& pool_;
  const Deadline& deadline_;
  LimitCounters& counters_;
  ReadyQueues& queues_;
  Actions& actions_;
  SlotTable<Slot> table_;
  std::vector<std::vector<SlotId>> by_node_;
  std::vector<std::vector<SlotId>> idle_;  // By step.
  std::vector<SlotId> timed_;
  std::vector<bool> stopped_for_deadline_;  // By step.
  std::optional<Instant> timed_at_, next_deadline_stop_;
  std::int64_t busy_ = 0;
  std::int64_t retiring_ = 0;
};

}  // namespace packrun::scheduler
