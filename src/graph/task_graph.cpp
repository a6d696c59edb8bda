#include "packrun/graph/task_graph.h"

#include <algorithm>
#include <bit>

#include "packrun/base/cpu_cache.h"
#include "packrun/base/error.h"
#include "packrun/base/ranges.h"

namespace packrun::graph {
namespace {

/// The set of `to` that is read from an output of `from`, if there is just one and `to` is a real step.
std::string list_between(const TaskCatalog& catalog, StepId from, StepId to) {
  std::vector<std::string> names;
  for (const SetId id : catalog.step(to).sets) {
    const workflow::ItemSet& set = catalog.workflow().set(id);
    if (set.after == from && set.list_output) names.push_back(set.name);
  }
  return names.size() == 1 && !catalog.step(to).expands ? names.front() : "";
}

}  // namespace

TaskGraph::TaskGraph(const workflow::Workflow& workflow, bool only_selected)
    : catalog_(workflow),
      only_selected_(only_selected),
      counts_(catalog_.steps().size()),
      links_(catalog_.steps().size()) {
  for (const StepId step : catalog_.order()) {
    for (const StepId parent : catalog_.step(step).after) add_edges(parent, step, false);
  }
  for (const StepId step : catalog_.order()) {
    const GraphStep& graph_step = catalog_.step(step);
    for (const SetId set : graph_step.sets) {
      if (!workflow.set(set).deferred) continue;
      for (const StepId parent : graph_step.after) {
        const GraphStep& above = catalog_.step(parent);
        if (!above.expands && !contains(above.sets, set)) add_edges(parent, catalog_.expansion_of(set), true);
      }
    }
  }
  link(catalog_.ranges());
}

void TaskGraph::add_edges(StepId from, StepId to, bool predicted) {
  if (std::ranges::any_of(links_[index_of(to)].all_in,
                          [&](std::uint32_t edge) { return edges_[edge].from == from; }))
    return;
  const GraphStep& parent = catalog_.step(from);
  const GraphStep& child = catalog_.step(to);
  const bool has_other_set =
      std::ranges::any_of(parent.sets, [&](SetId set) { return !contains(child.sets, set); });
  for (auto& shared : workflow::shared_sets(catalog_.workflow(), parent.each, child.each)) {
    const bool is_direct = std::ranges::all_of(shared, [](const workflow::SharedSet& set) {
      return set.of_parent.links.empty() && set.of_child.links.empty();
    });
    const bool is_one_to_one =
        is_direct && parent.each == child.each && shared.size() == child.each.size() && !child.grows;
    const bool has_keys = !is_one_to_one && (shared.size() > 1 || !is_direct);
    const bool refers = std::ranges::any_of(shared, [](const workflow::SharedSet& set) {
      return set.of_child.has(workflow::SetLink::Kind::refers);
    });
    add_edge({.from = from,
              .to = to,
              .shared = std::move(shared),
              .is_one_to_one = is_one_to_one,
              .has_keys = has_keys,
              .gathers = has_other_set && !predicted && !parent.expands,
              .refers = refers,
              .list = list_between(catalog_, from, to)},
             predicted);
  }
}

void TaskGraph::add_edge(Edge edge, bool predicted) {
  Links& above = links_[index_of(edge.from)];
  Links& below = links_[index_of(edge.to)];
  const auto number = static_cast<std::uint32_t>(edges_.size());
  edges_.push_back(std::move(edge));
  above.all_out.push_back(number);
  below.all_in.push_back(number);
  if (predicted) return;
  above.out.push_back(number);
  below.in.push_back(number);
}

void TaskGraph::link(const std::vector<TaskRange>& ranges) {
  for (const TaskRange& range : ranges) {
    tasks_.cover(range);
    if (!only_selected_) {
      for (const TaskId task : range) tasks_[task].selected = true;
      counts_[index_of(range.step)][index_of(TaskPhase::unseen)] += range.last - range.first;
    }
    const Links& links = links_[index_of(range.step)];
    // Backwards, so that each group's lists ascend.
    for (const std::uint32_t number : links.all_out) {
      Edge& edge = edges_[number];
      edge.next_parent.resize(range.last);
      for (std::uint32_t i = range.last; i-- > range.first;) {
        Group& own = make_group(edge, {range.step, i});
        edge.next_parent[i] = std::exchange(own.first_parent, i);
        ++own.parents;
        ++own.remaining;
        ++own.not_skipped;
      }
    }
    for (const std::uint32_t number : links.all_in) {
      Edge& edge = edges_[number];
      edge.next_child.resize(range.last);
      for (std::uint32_t i = range.last; i-- > range.first;) {
        Group& above = make_group(edge, {range.step, i});
        edge.next_child[i] = std::exchange(above.first_child, i);
        ++above.open_children;
      }
    }
  }
}

std::string TaskGraph::key(const Edge& edge, TaskId task) const {
  std::string text;
  for (const workflow::SharedSet& set : edge.shared) {
    const workflow::SetPath& path = task.step == edge.from ? set.of_parent : set.of_child;
    const std::uint32_t item = path.follow(catalog_.workflow(), catalog_.item_in(task, path.from));
    // Tasks that lead to no item agree with none of the other step.
    if (item == workflow::Items::kNoParent) return task.step == edge.from ? "<" : ">";
    const auto bytes = std::bit_cast<std::array<char, 4>>(item);
    text.append(bytes.data(), bytes.size());
  }
  return text;
}

std::uint32_t TaskGraph::group_number(const Edge& edge, TaskId task) const {
  if (edge.is_one_to_one) return task.index;
  if (edge.shared.empty()) return 0;
  if (!edge.has_keys) return catalog_.item_in(task, edge.shared.front().of_child.from);
  return (task.step == edge.from ? edge.parent_groups : edge.child_groups)[task.index];
}

TaskGraph::Group& TaskGraph::make_group(Edge& edge, TaskId task) {
  if (edge.has_keys) {
    std::vector<std::uint32_t>& numbers = task.step == edge.from ? edge.parent_groups : edge.child_groups;
    if (task.index >= numbers.size()) numbers.resize(std::size_t{task.index} + 1);
    numbers[task.index] = edge.keys.add(key(edge, task)).first;
  }
  const std::uint32_t number = group_number(edge, task);
  if (number >= edge.groups.size()) edge.groups.resize(std::size_t{number} + 1);
  return edge.groups[number];
}

void TaskGraph::preload_links(TaskId task) const {
  const Links& links = links_[index_of(task.step)];
  preload(tasks_[task]);
  for (const std::uint32_t number : links.in) preload(group(edges_[number], task));
  for (const std::uint32_t number : links.out) {
    const Edge& edge = edges_[number];
    preload(group(edge, task));
    if (!edge.is_one_to_one) continue;
    preload(edge.next_child[task.index]);
    preload(tasks_[{edge.to, task.index}]);
  }
}

std::int64_t TaskGraph::count(StepId step, TaskPhase phase) const {
  return counts_[index_of(step)][index_of(phase)];
}

void TaskGraph::set(TaskId task, TaskPhase new_phase) {
  Task& state = tasks_[task];
  if (state.selected) {
    --counts_[index_of(task.step)][index_of(state.phase)];
    ++counts_[index_of(task.step)][index_of(new_phase)];
  }
  state.phase = new_phase;
  if (new_phase == TaskPhase::done || new_phase == TaskPhase::skipped) release_temp(task);
}

void TaskGraph::release_temp(TaskId settled) {
  note_if_temp_unneeded(settled);
  for (const std::uint32_t number : links_[index_of(settled.step)].all_in) {
    Edge& edge = edges_[number];
    if (!catalog_.step(edge.from).has_temp) continue;
    Group& above = group(edge, settled);
    if (--above.open_children > 0) continue;
    for (std::uint32_t i = above.first_parent; i != kEnd; i = edge.next_parent[i])
      note_if_temp_unneeded({edge.from, i});
  }
}

void TaskGraph::note_if_temp_unneeded(TaskId task) {
  const auto is_open = [&](std::uint32_t edge) { return group(edges_[edge], task).open_children > 0; };
  if (catalog_.step(task.step).has_temp && phase(task) == TaskPhase::done &&
      std::ranges::none_of(links_[index_of(task.step)].all_out, is_open))
    changes_.temp_unneeded.push_back(task);
}

/// Whether all that it waits for in one step is skipped, or all of one item that it refers to.
bool TaskGraph::has_lost_parents(TaskId task, bool all_ended) const {
  const std::vector<std::uint32_t>& in = links_[index_of(task.step)].in;
  return std::ranges::any_of(in, [&](std::uint32_t number) {
    const Edge& edge = edges_[number];
    const Group& above = group(edge, task);
    // A step over a deferred set may still gain tasks.
    if (above.not_skipped > 0 || above.first_parent == kEnd || (catalog_.step(edge.from).grows && !all_ended))
      return false;
    return edge.refers || std::ranges::none_of(in, [&](std::uint32_t other) {
             return edges_[other].from == edge.from && group(edges_[other], task).not_skipped > 0;
           });
  });
}

TaskPhase TaskGraph::phase_from_parents(TaskId task) const {
  const bool when_ended = catalog_.step(task.step).when_ended;
  TaskPhase result = tasks_[task].held ? TaskPhase::waiting : TaskPhase::ready;
  bool is_blocked = false;
  for (const std::uint32_t number : links_[index_of(task.step)].in) {
    const Group& above = group(edges_[number], task);
    is_blocked = is_blocked || above.failed;
    if (above.remaining > 0) result = TaskPhase::waiting;
  }
  if (when_ended) return result;
  if (has_lost_parents(task, result == TaskPhase::ready && !is_blocked)) return TaskPhase::skipped;
  return is_blocked ? TaskPhase::blocked : result;
}

std::pair<std::int64_t, std::int64_t> TaskGraph::skipped_parents(TaskId task) const {
  std::int64_t skipped = 0;
  std::int64_t all = 0;
  for (const std::uint32_t number : links_[index_of(task.step)].in) {
    const Edge& edge = edges_[number];
    if (catalog_.step(edge.from).expands) continue;
    const Group& above = group(edge, task);
    all += above.parents;
    skipped += above.parents - above.not_skipped;
  }
  return {skipped, all};
}

ParentState TaskGraph::parent_state(TaskId task) const {
  if (!tasks_[task].held && phase_from_parents(task) != TaskPhase::ready) return ParentState::missing;
  for (const std::uint32_t number : links_[index_of(task.step)].in) {
    if (group(edges_[number], task).provisional > 0) return ParentState::provisional;
  }
  return ParentState::committed;
}

Hash TaskGraph::parents_stamp(TaskId task) const {
  Hash sum = 0;
  for (const std::uint32_t number : links_[index_of(task.step)].in) sum += group(edges_[number], task).stamps;
  return sum;
}

bool TaskGraph::has_dependents(TaskId task) const {
  const auto has_child = [&](std::uint32_t edge) { return group(edges_[edge], task).first_child != kEnd; };
  return std::ranges::any_of(links_[index_of(task.step)].all_out, has_child);
}

bool TaskGraph::has_new_parent(TaskId task) const {
  const std::vector<std::uint32_t>& in = links_[index_of(task.step)].in;
  return std::ranges::any_of(in,
                             [&](std::uint32_t edge) { return group(edges_[edge], task).has_new_result; });
}

void TaskGraph::note_new_result(TaskId task) {
  for (const std::uint32_t edge : links_[index_of(task.step)].out)
    group(edges_[edge], task).has_new_result = true;
}

bool TaskGraph::is_needed(TaskId task) const {
  const std::vector<std::uint32_t>& out = links_[index_of(task.step)].out;
  return std::ranges::any_of(out, [&](std::uint32_t edge) { return group(edges_[edge], task).selected; });
}

void TaskGraph::select(TaskId task) {
  if (is_selected(task)) return;
  tasks_[task].selected = true;
  ++counts_[index_of(task.step)][index_of(phase(task))];
  if (phase(task) == TaskPhase::ready) changes_.ready.push_back(task);
  if (catalog_.is_left_out(task)) return;
  for (const std::uint32_t number : links_[index_of(task.step)].in) {
    Edge& edge = edges_[number];
    Group& above = group(edge, task);
    if (std::exchange(above.selected, true)) continue;
    for (std::uint32_t i = above.first_parent; i != kEnd; i = edge.next_parent[i]) select({edge.from, i});
  }
}

void TaskGraph::introduce(TaskId task, const std::optional<PriorResult>& prior) {
  ensure(phase(task) == TaskPhase::unseen, "a task is introduced once");
  if (only_selected_ && is_needed(task)) select(task);
  if (catalog_.is_left_out(task)) {
    changes_.skipped.push_back(task);
    return conclude(task, TaskPhase::skipped, {});
  }
  if (prior && !prior->needs_check && parent_state(task) == ParentState::committed &&
      parents_stamp(task) == prior->parents) {
    return conclude(task, TaskPhase::done, prior->stamp);
  }
  if (prior) priors_.emplace(task, *prior);
  set(task, TaskPhase::waiting);
  update(task);
}

void TaskGraph::introduce_skipped(TaskId task) {
  ensure(phase(task) == TaskPhase::unseen, "a task is introduced once");
  if (only_selected_ && is_needed(task)) select(task);
  conclude(task, TaskPhase::skipped, {});
}

void TaskGraph::introduce_all() {
  for (const TaskRange& range : catalog_.ranges()) {
    for (const TaskId task : range) introduce(task);
  }
}

const PriorResult* TaskGraph::matching_prior(TaskId task) const {
  const auto found = priors_.empty() ? priors_.end() : priors_.find(task);
  if (found == priors_.end()) return nullptr;
  return !found->second.parents || found->second.parents == parents_stamp(task) ? &found->second : nullptr;
}

bool TaskGraph::awaits_check(TaskId task) const {
  return phase(task) == TaskPhase::ready && (matching_prior(task) != nullptr || awaits_if_exists(task));
}

bool TaskGraph::awaits_if_exists(TaskId task) const {
  const GraphStep& step = catalog_.step(task.step);
  if (!step.has_if_exists && (lost_parents_.empty() || step.expands)) return false;
  const auto has_lost_files = [&](const GroupId& above) { return lost_parents_.contains(above); };
  return !tasks_[task].paths_exist && phase(task) == TaskPhase::ready && matching_prior(task) == nullptr &&
         (step.has_if_exists || std::ranges::any_of(groups_above(task), has_lost_files));
}

void TaskGraph::note_lost_files(TaskId task, std::string why) {
  if (!lost_files_.insert_or_assign(task, std::move(why)).second) return;
  for (const GroupId& below : groups_below(task)) lost_parents_[below].push_back(task);
}

std::optional<TaskGraph::LostParent> TaskGraph::lost_parent(TaskId task) const {
  if (lost_files_.empty()) return std::nullopt;
  for (const GroupId& above : groups_above(task)) {
    const auto parents = lost_parents_.find(above);
    if (parents == lost_parents_.end()) continue;
    for (const TaskId parent : parents->second) {
      const auto lost = lost_files_.find(parent);
      if (lost != lost_files_.end() && phase(parent) <= TaskPhase::done)
        return LostParent{parent, lost->second};
    }
  }
  return std::nullopt;
}

const Remake* TaskGraph::remake_of(TaskId task) const {
  const ComparedResult* before = compared_with(task);
  return before != nullptr && before->remake ? &*before->remake : nullptr;
}

void TaskGraph::note_paths_exist(TaskId task) {
  if (!awaits_if_exists(task)) return;
  tasks_[task].paths_exist = true;
  if (is_selected(task)) changes_.ready.push_back(task);
}

void TaskGraph::skip(TaskId task) {
  if (phase(task) <= TaskPhase::ready) conclude(task, TaskPhase::skipped, {});
}

bool TaskGraph::restore(TaskId task) {
  const auto prior = priors_.extract(task);
  return prior && finish(task, prior.mapped().stamp);
}

void TaskGraph::forget_prior(TaskId task) {
  if (priors_.empty() || priors_.erase(task) == 0 || phase(task) > TaskPhase::ready) return;
  set(task, TaskPhase::waiting);
  update(task);
}

void TaskGraph::compare_with(TaskId task, std::optional<ComparedResult> before) {
  before ? (void)compared_.insert_or_assign(task, std::move(*before)) : (void)compared_.erase(task);
}

const ComparedResult* TaskGraph::compared_with(TaskId task) const {
  const auto found = compared_.empty() ? compared_.end() : compared_.find(task);
  return found == compared_.end() ? nullptr : &found->second;
}

std::vector<TaskGraph::GroupId> TaskGraph::groups_of(TaskId task,
                                                     const std::vector<std::uint32_t>& edges) const {
  return transformed(edges, [&](std::uint32_t edge) {
    return GroupId{edge, group_number(edges_[edge], task)};
  });
}

void TaskGraph::update(TaskId task) {
  const TaskPhase next = phase_from_parents(task);
  if (next == phase(task)) return;
  if (next == TaskPhase::blocked || next == TaskPhase::skipped) {
    (next == TaskPhase::blocked ? changes_.blocked : changes_.skipped).push_back(task);
    return conclude(task, next, {});
  }
  if (const PriorResult* prior = next == TaskPhase::ready ? matching_prior(task) : nullptr) {
    // A parent with `compare_outputs` may have its old stamp again while it can still be undone.
    if (parent_state(task) != ParentState::committed) return;
    if (!prior->needs_check) {
      changes_.restored.push_back(task);
      restore(task);
      return;
    }
    changes_.to_check.push_back(task);
  }
  set(task, next);
  if (awaits_if_exists(task)) return changes_.to_check.push_back(task);
  if (next == TaskPhase::ready && is_selected(task)) changes_.ready.push_back(task);
}

/// The search goes on from where it last ended, so a task that waits for very many steps costs no more for
/// each.
bool TaskGraph::has_unended_parent(TaskId task) {
  Links& links = links_[index_of(task.step)];
  for (std::size_t tried = 0; tried < links.in.size(); ++tried) {
    if (group(edges_[links.in[links.last_unended]], task).remaining > 0) return true;
    if (++links.last_unended == links.in.size()) links.last_unended = 0;
  }
  return false;
}

void TaskGraph::update_children(const Edge& edge, const Group& group) {
  const bool may_end_children = group.failed || group.not_skipped == 0;
  for (std::uint32_t i = group.first_child; i != kEnd; i = edge.next_child[i]) {
    const TaskId child{edge.to, i};
    if (phase(child) == TaskPhase::waiting && !may_end_children && has_unended_parent(child)) continue;
    if (phase(child) == TaskPhase::waiting || phase(child) == TaskPhase::ready) {
      update(child);
    } else if (is_under_way(phase(child))) {
      if (group.remaining > 0) {
        changes_.parents_undone.push_back(child);
      } else if (group.provisional == 0) {
        changes_.parents_committed.push_back(child);
      }
    }
  }
}

void TaskGraph::conclude(TaskId task, TaskPhase new_phase, const Stamp& stamp) {
  set(task, new_phase);
  if (!priors_.empty()) priors_.erase(task);
  for (const std::uint32_t number : links_[index_of(task.step)].out) {
    Edge& edge = edges_[number];
    Group& own = group(edge, task);
    --own.remaining;
    if (new_phase == TaskPhase::skipped) --own.not_skipped;
    own.stamps += stamp.for_rows_of(edge.list);
    if (new_phase == TaskPhase::provisional) ++own.provisional;
    const bool first_failure = (new_phase == TaskPhase::failed || new_phase == TaskPhase::blocked) &&
                               !std::exchange(own.failed, true);
    if (own.remaining == 0 || first_failure) update_children(edge, own);
  }
}

void TaskGraph::start(TaskId task) {
  ensure(phase(task) == TaskPhase::ready, "only a ready task starts");
  if (!priors_.empty()) priors_.erase(task);
  if (!lost_files_.empty()) lost_files_.erase(task);
  set(task, TaskPhase::running);
}

void TaskGraph::requeue(TaskId task) {
  ensure(phase(task) == TaskPhase::running, "only a running task is put back");
  set(task, TaskPhase::waiting);
  update(task);
}

void TaskGraph::succeed(TaskId task, const Stamp& stamp) {
  ensure(phase(task) == TaskPhase::running, "only a running task succeeds");
  note_new_result(task);
  conclude(task, TaskPhase::provisional, stamp);
}

void TaskGraph::commit(TaskId task) {
  ensure(phase(task) == TaskPhase::provisional, "only a provisional result is committed");
  set(task, TaskPhase::done);
  for (const std::uint32_t number : links_[index_of(task.step)].out) {
    Edge& edge = edges_[number];
    Group& own = group(edge, task);
    if (--own.provisional == 0 && own.remaining == 0) update_children(edge, own);
  }
}

void TaskGraph::undo(TaskId task, const Stamp& stamp) {
  ensure(phase(task) == TaskPhase::provisional, "only a provisional result is undone");
  set(task, TaskPhase::running);
  for (const std::uint32_t number : links_[index_of(task.step)].out) {
    Edge& edge = edges_[number];
    Group& own = group(edge, task);
    --own.provisional;
    own.stamps -= stamp.for_rows_of(edge.list);
    if (++own.remaining == 1) update_children(edge, own);
  }
}

bool TaskGraph::finish(TaskId task, const Stamp& stamp) {
  if (phase(task) > TaskPhase::running) return false;
  conclude(task, TaskPhase::done, stamp);
  return true;
}

bool TaskGraph::fail(TaskId task) {
  if (phase(task) > TaskPhase::running) return false;
  conclude(task, TaskPhase::failed, {});
  return true;
}

std::vector<TaskRange> TaskGraph::expand(TaskId expansion, const std::vector<workflow::Item>& items) {
  std::vector<TaskRange> ranges = catalog_.add_items(expansion, items);
  link(ranges);
  return ranges;
}

TaskRange TaskGraph::add_calls(StepId step, const std::vector<workflow::Item>& calls) {
  const TaskRange added = catalog_.add_calls(step, calls);
  link({added});
  return added;
}

void TaskGraph::set_held(TaskId task, bool held) {
  tasks_[task].held = held;
  if (phase(task) <= TaskPhase::ready) update(task);
}

bool TaskGraph::gathers(StepId step) const {
  const std::vector<std::uint32_t>& in = links_[index_of(step)].in;
  return std::ranges::any_of(in, [&](std::uint32_t edge) { return edges_[edge].gathers; });
}

bool TaskGraph::lists_inputs(StepId step) const {
  return gathers(step) || (!catalog_.step(step).expands && catalog_.workflow().step(step).reads_input_list);
}

Hash TaskGraph::key_of_groups(TaskId task, bool only_gathered) const {
  Hash key = 0;
  for (const std::uint32_t number : links_[index_of(task.step)].in) {
    if (edges_[number].gathers || !only_gathered) key = hash_number(group(edges_[number], task).stamps, key);
  }
  return key;
}

std::optional<TaskId> TaskGraph::first_dependent(TaskId task) const {
  std::optional<TaskId> first;
  for (const std::uint32_t number : links_[index_of(task.step)].out) {
    const TaskId child{edges_[number].to, group(edges_[number], task).first_child};
    if (child.index != kEnd && (!first || child < *first)) first = child;
  }
  return first;
}

std::vector<TaskId> TaskGraph::single_parents(TaskId task) const {
  std::vector<TaskId> all;
  for (const std::uint32_t number : links_[index_of(task.step)].in) {
    const Edge& edge = edges_[number];
    if (const std::uint32_t parent = group(edge, task).first_parent; !edge.gathers && parent != kEnd)
      all.push_back({edge.from, parent});
  }
  return all;
}

std::vector<TaskId> TaskGraph::parents_in_order(TaskId task, bool only_gathered) const {
  std::vector<TaskId> all;
  for (const std::uint32_t number : links_[index_of(task.step)].in) {
    const Edge& edge = edges_[number];
    if (only_gathered ? !edge.gathers : catalog_.step(edge.from).expands.has_value()) continue;
    for (std::uint32_t i = group(edge, task).first_parent; i != kEnd; i = edge.next_parent[i]) {
      const TaskPhase state = phase({edge.from, i});
      if (state == TaskPhase::done || state == TaskPhase::provisional) all.push_back({edge.from, i});
    }
  }
  const auto comes_first = [&](TaskId a, TaskId b) {
    const GraphStep& from = catalog_.step(a.step);
    if (a.step != b.step || !from.grows) return a < b;
    // These were numbered in whatever order their sets were read.
    for (const SetId set : from.sets) {
      const std::uint32_t left = catalog_.item_in(a, set);
      const std::uint32_t right = catalog_.item_in(b, set);
      if (left != right) return left < right;
    }
    return false;
  };
  if (!std::ranges::is_sorted(all, comes_first)) std::ranges::sort(all, comes_first);
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return all;
}

std::vector<TaskId> TaskGraph::dependents_in(GroupId group) const {
  const Edge& edge = edges_[group.first];
  std::vector<TaskId> all;
  for (std::uint32_t i = edge.groups[group.second].first_child; i != kEnd; i = edge.next_child[i])
    all.push_back({edge.to, i});
  return all;
}

TaskGraph::Walk::Walk(const TaskGraph& graph) : graph_(&graph) {
  for (const Edge& edge : graph.edges_) up_.emplace_back(edge.groups.size());
  down_ = up_;
}

void TaskGraph::Walk::parents(TaskId task, const std::function<void(TaskId)>& visit) {
  for (const std::uint32_t number : graph_->links_[index_of(task.step)].all_in) {
    const Edge& edge = graph_->edges_[number];
    const std::uint32_t own = graph_->group_number(edge, task);
    if (up_[number][own]) continue;
    up_[number][own] = true;
    for (std::uint32_t i = edge.groups[own].first_parent; i != kEnd; i = edge.next_parent[i])
      visit({edge.from, i});
  }
}

void TaskGraph::Walk::dependents(TaskId task, const std::function<void(TaskId)>& visit) {
  for (const std::uint32_t number : graph_->links_[index_of(task.step)].out) {
    const Edge& edge = graph_->edges_[number];
    const std::uint32_t own = graph_->group_number(edge, task);
    if (down_[number][own]) continue;
    down_[number][own] = true;
    for (std::uint32_t i = edge.groups[own].first_child; i != kEnd; i = edge.next_child[i])
      visit({edge.to, i});
  }
}

}  // namespace packrun::graph
