#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "packrun/base/hash.h"
#include "packrun/graph/stamp.h"
#include "packrun/graph/task_catalog.h"
#include "packrun/workflow/set_relations.h"

namespace packrun::graph {

/// Where a task is within one run. The order matters: a task that has not begun is at most `ready`.
enum class TaskPhase : std::uint8_t {
  unseen,   ///< Not introduced yet.
  waiting,  ///< For its parents.
  ready,
  running,      ///< From its Start until its attempt is final.
  provisional,  ///< It exited 0 and released its dependents, but may yet prove interrupted.
  done,
  failed,
  blocked,
  skipped,
};

constexpr bool is_under_way(TaskPhase phase) {
  return phase == TaskPhase::running || phase == TaskPhase::provisional;
}

/// Whether all of a task's parents have ended, and whether any of their results may yet be undone.
enum class ParentState : std::uint8_t { missing, provisional, committed };

/// A result from an earlier run, which stands if the task's parents turn out to be the same.
struct PriorResult {
  std::optional<Hash> parents;  ///< Nothing if any will do.
  Stamp stamp;
  bool needs_check = false;  ///< It stands only if its files, as they are once the parents have ended, allow.
};

/// The DAG: which tasks wait for which. Tasks that agree on the sets two steps share form a group with a
/// counter, so a gather costs no more than a chain. Two steps have an edge for each way in which their tasks
/// can agree: two where a row refers to two items of the other's set.
class TaskGraph {
 public:
  /// What followed from the calls since it was last cleared.
  struct Changes {
    std::vector<TaskId> ready;
    std::vector<TaskId> blocked;
    std::vector<TaskId> skipped;            ///< By `where`, or with their parents.
    std::vector<TaskId> temp_unneeded;      ///< Done, as is or was skipped every task that waits for them.
    std::vector<TaskId> restored;           ///< Done by their PriorResult, after they had to wait.
    std::vector<TaskId> to_check;           ///< Ready, and awaits_check() has become true.
    std::vector<TaskId> parents_committed;  ///< Under way, and a group of their parents is now committed.
    std::vector<TaskId> parents_undone;     ///< Under way, and a parent's result was undone.
  };

  /// All tasks start unseen. With `only_selected`, only those passed to select() are ever ready to run.
  explicit TaskGraph(const workflow::Workflow& workflow, bool only_selected = false);

  const TaskCatalog& catalog() const { return catalog_; }
  Changes& changes() { return changes_; }

  TaskPhase phase(TaskId task) const { return tasks_[task].phase; }
  bool is_selected(TaskId task) const { return tasks_[task].selected; }
  /// Counts only the selected tasks.
  std::int64_t count(StepId step, TaskPhase phase) const;
  ParentState parent_state(TaskId task) const;
  /// The sum of the stamps of its parents that succeeded.
  Hash parents_stamp(TaskId task) const;
  bool has_dependents(TaskId task) const;
  /// Whether a parent has succeeded in this run, or was passed to note_new_result().
  bool has_new_parent(TaskId task) const;
  void note_new_result(TaskId task);

  /// Parents must be introduced before their dependents.
  void introduce(TaskId task, const std::optional<PriorResult>& prior = std::nullopt);
  void introduce_skipped(TaskId task);
  void introduce_all();
  /// Selects the task and all that it waits for.
  void select(TaskId task);
  /// Whether a selected task waits for this one.
  bool is_needed(TaskId task) const;

  void start(TaskId task);
  /// A running task is to be tried again.
  void requeue(TaskId task);
  void succeed(TaskId task, const Stamp& stamp);
  void commit(TaskId task);
  /// Takes back succeed(). The task is running again, until requeue().
  void undo(TaskId task, const Stamp& stamp);
  /// succeed() and commit() at once, from any unfinished state. False if the task had already ended.
  bool finish(TaskId task, const Stamp& stamp);
  bool fail(TaskId task);

  /// Skips a task that has not begun.
  void skip(TaskId task);
  /// How many of the tasks that this one waits for were skipped, and how many it waits for.
  std::pair<std::int64_t, std::int64_t> skipped_parents(TaskId task) const;

  /// Whether the task's parents have ended, and only a check of files is left: of those of its PriorResult,
  /// or else of its `if_exists` and for lost_parent().
  bool awaits_check(TaskId task) const;
  /// Whether it is the latter. Answer with note_paths_exist() or skip().
  bool awaits_if_exists(TaskId task) const;
  void note_paths_exist(TaskId task);
  /// Makes a task that has a PriorResult done by it, from any unfinished state. False if it has none.
  bool restore(TaskId task);
  /// The task must run, whatever its parents do.
  void forget_prior(TaskId task);

  /// The task's result stands, but files of it are deleted and it cannot run again, for this reason.
  void note_lost_files(TaskId task, std::string why);
  struct LostParent {
    TaskId task;
    std::string_view why;
  };
  /// Such a task that this one waits for, unless it has since run, failed or been skipped.
  std::optional<LostParent> lost_parent(TaskId task) const;
  /// Null unless the task is to run only to make its `temp` again.
  const Remake* remake_of(TaskId task) const;

  /// Lets the task's next result keep the stamp of this one.
  void compare_with(TaskId task, std::optional<ComparedResult> before);
  const ComparedResult* compared_with(TaskId task) const;

  /// Names a group: tasks of one step, and the tasks of another that wait for all of them.
  using GroupId = std::pair<std::uint32_t, std::uint32_t>;
  std::vector<GroupId> groups_above(TaskId task) const {
    return groups_of(task, links_[index_of(task.step)].in);
  }
  std::vector<GroupId> groups_below(TaskId task) const {
    return groups_of(task, links_[index_of(task.step)].out);
  }

  /// Adds the tasks that an expansion brings, unseen. Introduce them, then finish() the expansion.
  std::vector<TaskRange> expand(TaskId expansion, const std::vector<workflow::Item>& items);

  /// Adds tasks to a step over an open set, unseen.
  TaskRange add_calls(StepId step, const std::vector<workflow::Item>& calls);
  void name_step(StepId step, std::string name) { catalog_.name_step(step, std::move(name)); }
  /// A task that is held waits whenever it would be ready.
  void set_held(TaskId task, bool held);

  /// The first of the tasks that wait for this one, in the first step that has any.
  std::optional<TaskId> first_dependent(TaskId task) const;
  /// The tasks that this one waits for and does not gather: at most one of each step.
  std::vector<TaskId> single_parents(TaskId task) const;
  /// Whether the step's tasks wait for a step over a set that they lack.
  bool gathers(StepId step) const;
  /// A hash that changes whenever the result of gathered() does.
  Hash gathered_key(TaskId task) const { return key_of_groups(task, true); }
  /// The tasks that this one gathers and that succeeded, in item order.
  std::vector<TaskId> gathered(TaskId task) const { return parents_in_order(task, true); }

  /// Whether the step's tasks get `$PACKRUN_INPUTS`.
  bool lists_inputs(StepId step) const;
  /// A hash that changes whenever the result of succeeded_parents() does.
  Hash parents_key(TaskId task) const { return key_of_groups(task, false); }
  /// All the tasks that this one waits for and that succeeded, by step and then in item order.
  std::vector<TaskId> succeeded_parents(TaskId task) const { return parents_in_order(task, false); }

  std::vector<TaskId> dependents_in(GroupId group) const;
  /// Begins to load what starting or ending the task will read. In a large job, little of it is in a cache.
  void preload_links(TaskId task) const;

  /// Visits the neighbours of tasks. One Walk visits each group of tasks at most once.
  class Walk {
   public:
    explicit Walk(const TaskGraph& graph);
    /// For an expansion, these include what the tasks that it brings will wait for.
    void parents(TaskId task, const std::function<void(TaskId)>& visit);
    void dependents(TaskId task, const std::function<void(TaskId)>& visit);

   private:
    const TaskGraph* graph_;
    std::vector<std::vector<bool>> up_, down_;
  };

 private:
  static constexpr std::uint32_t kEnd = UINT32_MAX;

  struct Task {
    TaskPhase phase = TaskPhase::unseen;
    bool selected : 1 = false;
    bool paths_exist : 1 = false;
    bool held : 1 = false;
  };
  struct Group {
    Hash stamps = 0;
    std::uint32_t parents = 0;
    std::uint32_t not_skipped = 0;  // Of its parents.
    std::uint32_t open_children =
        0;  // Neither done nor skipped. Counted down only where the parents have `temp`.
    std::uint32_t remaining = 0;
    std::uint32_t provisional = 0;
    std::uint32_t first_parent = kEnd;
    std::uint32_t first_child = kEnd;
    bool failed = false;
    bool has_new_result = false;
    bool selected = false;
  };
  struct Edge {
    StepId from{};
    StepId to{};
    std::vector<workflow::SharedSet> shared;
    bool is_one_to_one = false;  // A group's number is then that of its two tasks.
    bool has_keys = false;       // Otherwise a group's number is that of its item in the one shared set.
    bool gathers = false;
    bool refers = false;  // The children reach the parents through `refers`.
    std::string list;     // For Stamp::for_rows_of().
    // With `has_keys`: the groups' numbers, and each task's.
    StringPool keys;
    std::vector<std::uint32_t> parent_groups, child_groups;
    std::vector<Group> groups;
    std::vector<std::uint32_t> next_parent, next_child;
  };
  struct Links {
    std::vector<std::uint32_t> in, out;
    std::vector<std::uint32_t> all_in, all_out;  // Those, and the edges that an expansion's tasks will have.
    std::size_t last_unended = 0;                // A place in `in`.
  };

  void add_edges(StepId from, StepId to, bool predicted);
  void add_edge(Edge edge, bool predicted);
  Hash key_of_groups(TaskId task, bool only_gathered) const;
  std::vector<TaskId> parents_in_order(TaskId task, bool only_gathered) const;
  void link(const std::vector<TaskRange>& ranges);
  std::string key(const Edge& edge, TaskId task) const;
  std::uint32_t group_number(const Edge& edge, TaskId task) const;
  Group& make_group(Edge& edge, TaskId task);
  Group& group(Edge& edge, TaskId task) const { return edge.groups[group_number(edge, task)]; }
  const Group& group(const Edge& edge, TaskId task) const { return edge.groups[group_number(edge, task)]; }
  std::vector<GroupId> groups_of(TaskId task, const std::vector<std::uint32_t>& edges) const;
  const PriorResult* matching_prior(TaskId task) const;
  void set(TaskId task, TaskPhase new_phase);
  TaskPhase phase_from_parents(TaskId task) const;
  bool has_lost_parents(TaskId task, bool all_ended) const;
  void release_temp(TaskId settled);
  void note_if_temp_unneeded(TaskId task);
  void update(TaskId task);
  void conclude(TaskId task, TaskPhase new_phase, const Stamp& stamp);
  bool has_unended_parent(TaskId task);
  void update_children(const Edge& edge, const Group& group);

  TaskCatalog catalog_;
  bool only_selected_;
  PerTask<Task> tasks_;
  std::vector<std::array<std::int64_t, index_of(TaskPhase::skipped) + 1>> counts_;
  std::vector<Edge> edges_;
  std::vector<Links> links_;
  std::unordered_map<TaskId, PriorResult, TaskIdHash> priors_;
  std::unordered_map<TaskId, ComparedResult, TaskIdHash> compared_;
  std::unordered_map<TaskId, std::string, TaskIdHash> lost_files_;
  std::map<GroupId, std::vector<TaskId>> lost_parents_;
  Changes changes_;
};

}  // namespace packrun::graph
