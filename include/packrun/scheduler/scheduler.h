#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "packrun/base/log.h"
#include "packrun/graph/backlog.h"
#include "packrun/graph/job_scope.h"
#include "packrun/graph/task_graph.h"
#include "packrun/scheduler/declared_resources_cache.h"
#include "packrun/scheduler/node_health.h"
#include "packrun/scheduler/ready_queues.h"
#include "packrun/scheduler/retry_policy.h"
#include "packrun/scheduler/slot_table.h"
#include "packrun/scheduler/usage_estimator.h"

namespace packrun::scheduler {

struct SchedulerSettings {
  std::vector<protocol::NodeInfo> nodes;
  graph::JobScope scope;
  std::string gather_prefix;  ///< Of the paths in PACKRUN_DONE.
};

/// What the scheduler wants done. Whoever drives it takes these and clears them.
struct Actions {
  struct Unfit {
    TaskId task;
    std::string reason;
  };
  struct Message {
    log::Level level;
    std::string text;
  };

  std::vector<std::pair<NodeId, protocol::Order>> orders;
  std::vector<Attempt> begun;    ///< Those that did not end within moments.
  std::vector<Attempt> settled;  ///< Final, and never before their parents.
  std::vector<TaskId> blocked;
  std::vector<TaskId> restored;
  std::vector<Unfit> unfit;
  std::vector<TaskId> requeued;  ///< Settled as failed, on a node that was since set aside.
  /// Ready, but their inputs must be measured or their PACKRUN_DONE written. Answer with prepared().
  std::deque<TaskId> to_prepare;
  /// Readings that are due. Answer by expanding the graph and calling add(), or by failing them there.
  std::vector<TaskId> to_expand;
  std::vector<std::pair<NodeId, std::string>> drained_nodes;
  std::vector<Message> messages;
};

/// Why a step's ready tasks have not started.
struct PendingStep {
  StepId step{};
  graph::PendingReason reason = graph::PendingReason::cpus;
  std::string detail;
  std::optional<Duration> limit_needed;  ///< Set if they are longer than a whole job.
};

/// Who may run a task, where several jobs share a workflow.
enum class Claimant : std::uint8_t { nobody, self, peer };

/// Tasks, and how much of each `[limits]` counter, that a job holds or wants.
struct ClaimSet {
  std::vector<TaskId> tasks;
  std::vector<int> counters;
};

/// Each step's counts, as if no other job held any task.
graph::Backlog count_backlog(const graph::TaskGraph& graph, const UsageEstimator& model);

/// Decides what runs where and with which budget. It has no clock, file or network: time arrives with
/// each call, and the same calls always give the same actions. Call advance() after any other call.
class Scheduler {
 public:
  /// Every task of `graph` must be introduced. A node gets work once it reports Ready.
  Scheduler(graph::TaskGraph& graph, UsageEstimator& model, SchedulerSettings settings);

  Actions& actions() { return actions_; }
  /// Acts on timers and starts what fits. Returns when it next wants to be called, if nothing happens.
  std::optional<Instant> advance(Instant now);
  /// Nothing runs or is unsettled, and nothing can start without news from outside.
  bool idle() const;

  void handle(NodeId node, protocol::Report&& report, Instant now);
  /// A silent node gets no new work.
  void set_silent(NodeId node, bool silent);
  /// The node's tasks are certainly dead, or will not be waited for.
  void lose(NodeId node, protocol::Ending ending, const std::string& reason, Instant now);

  /// `parents` is what Graph::parents gave when the preparing began.
  void prepared(TaskId task, Hash parents, Bytes input);
  std::string gather_path(TaskId task) const;
  /// Takes up tasks that were added to the graph.
  void add(const std::vector<graph::TaskRange>& spans);
  /// Tells of a task's earlier attempts.
  void restore_attempts(TaskId task, std::uint32_t attempts, const std::optional<RetryState>& past);
  /// Stamps the attempts that start from now on.
  void set_generation(std::uint32_t generation) { generation_ = generation; }

  void set_time_left(Instant now, Duration left, Duration limit);
  /// Starts nothing while paused.
  void set_paused(bool paused) { paused_ = paused; }
  /// Starts nothing more, and lets running tasks end.
  void drain();
  /// Starts nothing more, and stops running tasks, with at most this much grace.
  void stop(Duration longest_grace);
  /// The longest that stop() could take.
  Duration longest_grace() const;
  bool hit_max_failures() const;

  // Sharing with other jobs. A scheduler starts out holding everything.

  /// Gives up all but the tasks that are under way, which it returns.
  ClaimSet share();
  void hold_everything();
  void set_claimant(TaskId task, Claimant holder);
  void set_counters(std::vector<int> held) { counters_held_ = std::move(held); }
  /// The tasks worth claiming now, and the counters to hold with them, up to `available`.
  ClaimSet tasks_to_claim(const std::vector<int>& available, int jobs, Instant now);
  /// Claimed tasks that will not start soon, and the counters still needed without them.
  ClaimSet tasks_to_release(Instant now);

  // How things stand.

  graph::Backlog backlog();
  std::vector<PendingStep> pending_steps(Instant now);
  std::optional<Duration> eta(Instant now);
  const ResourcePool& resources() const { return rooms_; }
  const Deadline& deadline() const { return deadline_; }
  std::int64_t running() const { return busy_slots_; }
  /// Whether any task that waits for others is of a step that this job may run.
  bool expects_work() const;

 private:
  static constexpr std::size_t kWidthClasses = 24;

  /// Where a ready task is.
  enum class Place : std::uint8_t { nowhere, preparing, unclaimed, lane, with_peer, parked, reading };
  struct TaskInfo {
    std::uint32_t attempts = 0;
    Place place = Place::nowhere;
    Claimant holder = Claimant::nobody;
    bool has_past = false;
    bool unfit = false;
  };
  struct Queued {
    protocol::AttemptId id;
    std::uint32_t generation = 0;
    Hash parents = 0;
  };
  struct Slot {
    NodeId node{};
    ReadyQueue* lane = nullptr;
    ResourceRequest ask;
    protocol::Reservation reservation;
    std::vector<Queued> queue;  // The first is running, or about to.
    Instant since;              // When the first began, or the slot fell idle.
    std::optional<Duration> declared_time;
    WallTime began;
    protocol::LogLocation log;
    bool costly_guess = false;
    bool has_begun = false;
    bool announced = false;
    bool watched = false;
    bool hungry = false;
    bool revoked = false;
    bool closing = false;  // Stopped or retired: it takes no more tasks.
    bool retired = false;
  };
  struct NodeState {
    std::deque<Attempt> unconfirmed;
    std::uint64_t confirmed = 0;
    std::vector<SlotId> slots;
    bool ready = false;
    bool silent = false;
    bool refused = false;  // It returned a task for want of room, and has said nothing since.
    bool signalled = false;
    bool set_aside = false;
    bool lost = false;
  };
  struct StepState {
    std::vector<SlotId> idle;     // Of a persistent step.
    ReadyQueue* plain = nullptr;  // For tasks that nothing sets apart.
    std::optional<Instant> last_start;
    Duration typical{};
    Duration tail{};  // The longest chain of steps that follows it.
    std::int64_t with_peer = 0;
    std::int64_t guesses = 0;         // Its slots that were opened on a costly guess.
    std::vector<std::uint32_t> late;  // Parked, since their own times do not fit this job.
    DurationForecast latest;          // The longest of those.
    bool late_fits_a_job = false;
    bool parked = false;    // Some of its tasks need another job.
    bool starting = false;  // A staggered task has been sent, and has not begun.
    bool holds = false;     // One of its lanes holds room on a node.
    bool warned = false;
    bool said_outgrown = false;
    bool said_unfit = false;
  };

  const workflow::Workflow& workflow() const { return graph_->catalog().workflow(); }
  const workflow::Step& step(StepId id) const { return workflow().step(id); }
  bool is_reading(TaskId task) const { return index_of(task.step) >= workflow().steps.size(); }
  void say(log::Level level, std::string text) { actions_.messages.push_back({level, std::move(text)}); }
  void order(NodeId node, protocol::Order what) { actions_.orders.emplace_back(node, std::move(what)); }

  // scheduler.cpp: timers, and what nodes report of their slots.
  void on_ready(NodeId node, const report::Ready& ready);
  void on_began(report::Began&& began, Instant now);
  void on_ended(report::Ended&& ended, Instant now);
  void on_returned(const report::Returned& returned, Instant now);
  void on_retired(SlotId id);
  void on_usage(NodeId node, const report::Usage& usage, Instant now);
  void refresh(NodeId node);
  Attempt attempt_in(const Slot& slot) const;
  Slot* slot_at(SlotId id, protocol::AttemptId first);
  void watch(SlotId id, Slot& slot);
  void revoke(SlotId id, Slot& slot);
  void after_shrink(SlotId id, Slot& slot, Instant now);
  void close_slot(SlotId id);
  void stop_slot(SlotId id, Slot& slot, Duration grace);
  void retire(SlotId id);
  void watch_slots(Instant now);
  void warn_of_deadline(Instant now);
  void wake_at(Instant when);

  // intake.cpp: from the graph to the lanes.
  void follow_graph();
  void on_task_ready(TaskId task);
  void enqueue(TaskId task);
  void set_place(TaskId task, Place place);
  void park(TaskId task);
  void issue_readings();
  void check_fit(const graph::TaskRange& span);
  bool may_run(StepId id) const { return settings_.scope.includes(id); }
  std::optional<Bytes> largest_elsewhere(StepId id, const ResourceRequest& ask) const;
  std::optional<std::string> why_unfit(StepId id, const workflow::DeclaredResources& needs) const;
  Bytes input_of(TaskId task) const;
  TaskRequest request_for(TaskId task) const;
  std::optional<TaskId> front(ReadyQueue& lane, Place place);
  const TaskRequest& request_of(ReadyQueue& lane, TaskId task);

  // dispatch.cpp: from the lanes to the nodes.
  void rank_lanes(Instant now);
  void dispatch(Instant now);
  bool holds_back(const ReadyQueue& lane) const;
  bool fill_lanes(Instant now);
  bool fill(ReadyQueue& lane, Instant now);
  void park_late(TaskId task, const TaskRequest& request, Instant now);
  void top_up(ReadyQueue& lane, Instant now);
  std::optional<graph::PendingReason> barred(const ReadyQueue& lane, const TaskRequest& request, Instant now);
  bool suits(const Slot& slot, const TaskRequest& request) const;
  std::optional<SlotId> reuse_idle(ReadyQueue& lane, const TaskRequest& request);
  std::optional<SlotId> open_slot(ReadyQueue& lane, const TaskRequest& request, Instant now);
  void start(SlotId id, ReadyQueue& lane, TaskId task, Instant now);
  std::size_t queue_depth(const ReadyQueue& lane) const;
  void make_way(Instant now);
  bool lacks_counter(StepId id) const;
  bool may_start() const { return !paused_ && !draining_ && !hit_max_failures(); }

  // holds.cpp
  void review_holds(Instant now);
  void take_hold(ReadyQueue& lane, Instant now);
  void drop_hold(ReadyQueue& lane);
  Instant expected_room(NodeId node, const ResourceRequest& ask, Instant now) const;

  // settle.cpp: from an ending to a fate.
  void learn(const Attempt& attempt);
  void on_confirmed(NodeId node, const report::Confirmed& confirmed);
  void on_signalled(NodeId node, int signal);
  void settle(Attempt&& attempt);
  void void_attempt(Attempt&& attempt, protocol::Ending ending, std::string reason);
  void on_shaken(const std::vector<TaskId>& tasks);
  void conclude(Attempt&& attempt);
  void weigh_failure(Attempt& attempt);
  void carry_out(const NodeHealth::Decision& ruling);
  bool give_up_waiting();
  bool is_quiet() const;
  bool is_last_failure(const Attempt& attempt) const;
  Hash stamp(const Attempt& attempt) const;
  RetryState& past_of(TaskId task);

  // sharing.cpp
  std::int64_t claims_ahead(const ReadyQueue& lane, std::int64_t slots, int jobs) const;

  // outlook.cpp
  std::optional<PendingStep> holdup_of(ReadyQueue& lane, Instant now);
  void estimate_steps();
  ResourceRequest typical_ask(StepId id);

  graph::TaskGraph* graph_;
  UsageEstimator* model_;
  SchedulerSettings settings_;
  DeclaredResourcesCache needs_;
  ResourcePool rooms_;
  ReadyQueues lanes_;
  Deadline deadline_;
  NodeHealth suspects_;
  Actions actions_;

  graph::PerTask<TaskInfo> tasks_;
  graph::PerTask<Bytes> inputs_;  // Only for steps that have inputs.
  std::unordered_map<TaskId, RetryState, graph::TaskIdHash> pasts_;
  std::vector<StepState> steps_;
  std::vector<NodeState> nodes_;
  SlotTable<Slot> slots_;
  std::vector<SlotId> watched_;  // Slots with an attempt to announce or a queue to revoke.
  std::unordered_map<TaskId, Attempt, graph::TaskIdHash> awaiting_parents_;
  std::vector<TaskId> unfit_;
  std::vector<TaskId> parked_claims_;
  std::vector<TaskId> due_readings_;  // Ready, but not yet firm or claimed.
  std::vector<int> counters_used_, counters_held_;

  std::uint32_t generation_ = 0;
  std::int64_t starts_ = 0;
  std::int64_t busy_slots_ = 0;
  std::int64_t unsettled_ = 0;
  std::int64_t preparing_ = 0;
  std::int64_t retiring_ = 0;
  std::int64_t unready_nodes_ = 0;
  std::int64_t failures_ = 0;
  std::int64_t unsettled_failures_ = 0;
  /// By width class: the count of starts when a task at least that wide, with no GPU, last started.
  std::array<std::int64_t, kWidthClasses> last_as_wide_{};
  std::optional<Instant> ranked_at_, watched_at_, next_warning_, wake_;
  std::vector<StepId> persistent_;                           // The steps that are.
  std::vector<std::pair<ReadyQueue*, std::int64_t>> stuck_;  // With the count of starts at their turn.
  bool startable_ = false;  // Some lane waits only for room or for its stagger.
  bool holds_everything_ = true;
  bool paused_ = false;
  bool draining_ = false;
};

}  // namespace packrun::scheduler
