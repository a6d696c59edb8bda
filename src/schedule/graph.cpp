#include "packrun/schedule/graph.h"

#include <algorithm>
#include <bit>

#include "packrun/base/error.h"

namespace packrun {
namespace {

template <class Value>
bool holds(const std::vector<Value>& values, Value value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

bool is_under_way(Progress progress) {
  return progress == Progress::running || progress == Progress::provisional;
}

}  // namespace

Hash stamp_of(std::string_view step, std::string_view item, std::uint32_t generation, std::uint32_t number) {
  return hash_text(item, hash_text(step, std::uint64_t{generation} << 32U | number));
}

Graph::Graph(const Workflow& workflow, bool choosy)
    : catalog_(workflow),
      choosy_(choosy),
      counts_(catalog_.stages().size()),
      links_(catalog_.stages().size()) {
  for (const StepId step : catalog_.order()) {
    for (const StepId parent : catalog_.stage(step).after) add_edge(parent, step, false);
  }
  for (const StepId step : catalog_.order()) {
    const Stage& stage = catalog_.stage(step);
    for (const SetId set : stage.sets) {
      if (!workflow.set(set).deferred) continue;
      for (const StepId parent : stage.after) {
        const Stage& above = catalog_.stage(parent);
        if (!above.reads && !holds(above.sets, set)) add_edge(parent, catalog_.reader_of(set), true);
      }
    }
  }
  link(catalog_.spans());
}

void Graph::add_edge(StepId from, StepId to, bool foreseen) {
  Links& above = links_[index_of(from)];
  Links& below = links_[index_of(to)];
  const auto is_same = [&](std::uint32_t edge) { return edges_[edge].from == from; };
  if (std::any_of(below.in.begin(), below.in.end(), is_same) ||
      std::any_of(below.foreseen_in.begin(), below.foreseen_in.end(), is_same)) {
    return;
  }
  Edge edge{.from = from, .to = to};
  for (const SetId set : catalog_.stage(from).sets) {
    if (!holds(catalog_.stage(to).sets, set)) {
      edge.gathers = !foreseen && !catalog_.stage(from).reads;
      continue;
    }
    // Tasks that agree on a set agree on its parent.
    if (const auto parent = catalog_.workflow().set(set).per) std::erase(edge.shared, *parent);
    edge.shared.push_back(set);
  }
  (foreseen ? above.foreseen_out : above.out).push_back(static_cast<std::uint32_t>(edges_.size()));
  (foreseen ? below.foreseen_in : below.in).push_back(static_cast<std::uint32_t>(edges_.size()));
  edges_.push_back(std::move(edge));
}

void Graph::link(const std::vector<Span>& spans) {
  for (const Span& span : spans) {
    tasks_.cover(span);
    if (!choosy_) {
      for (std::uint32_t i = span.begin; i < span.end; ++i) tasks_[{span.step, i}].wanted = true;
      counts_[index_of(span.step)][index_of(Progress::unseen)] += span.end - span.begin;
    }
    const Links& links = links_[index_of(span.step)];
    // Backwards, so that each group's lists ascend.
    for (const auto* numbers : {&links.out, &links.foreseen_out}) {
      for (const std::uint32_t number : *numbers) {
        Edge& edge = edges_[number];
        edge.next_parent.resize(span.end);
        for (std::uint32_t i = span.end; i-- > span.begin;) {
          Group& home = make_group(edge, {span.step, i});
          edge.next_parent[i] = std::exchange(home.first_parent, i);
          ++home.remaining;
        }
      }
    }
    for (const auto* numbers : {&links.in, &links.foreseen_in}) {
      for (const std::uint32_t number : *numbers) {
        Edge& edge = edges_[number];
        edge.next_child.resize(span.end);
        for (std::uint32_t i = span.end; i-- > span.begin;) {
          edge.next_child[i] = std::exchange(make_group(edge, {span.step, i}).first_child, i);
        }
      }
    }
  }
}

std::string Graph::key(const Edge& edge, TaskId task) const {
  std::string text;
  for (const SetId set : edge.shared) {
    const auto bytes = std::bit_cast<std::array<char, 4>>(catalog_.item_in(task, set));
    text.append(bytes.data(), bytes.size());
  }
  return text;
}

std::uint32_t Graph::group_number(const Edge& edge, TaskId task) const {
  if (edge.shared.empty()) return 0;
  if (edge.shared.size() == 1) return catalog_.item_in(task, edge.shared.front());
  return (task.step == edge.from ? edge.parent_groups : edge.child_groups)[task.index];
}

Graph::Group& Graph::make_group(Edge& edge, TaskId task) {
  if (edge.shared.size() > 1) {
    std::vector<std::uint32_t>& numbers = task.step == edge.from ? edge.parent_groups : edge.child_groups;
    if (task.index >= numbers.size()) numbers.resize(std::size_t{task.index} + 1);
    numbers[task.index] = edge.keys.add(key(edge, task)).first;
  }
  const std::uint32_t number = group_number(edge, task);
  if (number >= edge.groups.size()) edge.groups.resize(std::size_t{number} + 1);
  return edge.groups[number];
}

std::int64_t Graph::count(StepId step, Progress progress) const {
  return counts_[index_of(step)][index_of(progress)];
}

void Graph::set(TaskId task, Progress progress) {
  Task& state = tasks_[task];
  if (state.wanted) {
    --counts_[index_of(task.step)][index_of(state.progress)];
    ++counts_[index_of(task.step)][index_of(progress)];
  }
  state.progress = progress;
}

Progress Graph::standing(TaskId task) const {
  Progress result = Progress::ready;
  for (const std::uint32_t number : links_[index_of(task.step)].in) {
    const Group& above = group(edges_[number], task);
    if (above.failed && !catalog_.stage(task.step).when_ended) return Progress::blocked;
    if (above.remaining > 0) result = Progress::waiting;
  }
  return result;
}

Footing Graph::footing(TaskId task) const {
  if (standing(task) != Progress::ready) return Footing::missing;
  for (const std::uint32_t number : links_[index_of(task.step)].in) {
    if (group(edges_[number], task).provisional > 0) return Footing::provisional;
  }
  return Footing::firm;
}

Hash Graph::parents(TaskId task) const {
  Hash sum = 0;
  for (const std::uint32_t number : links_[index_of(task.step)].in) sum += group(edges_[number], task).stamps;
  return sum;
}

bool Graph::has_dependents(TaskId task) const {
  const Links& links = links_[index_of(task.step)];
  const auto has_child = [&](std::uint32_t edge) { return group(edges_[edge], task).first_child != kEnd; };
  return std::any_of(links.out.begin(), links.out.end(), has_child) ||
         std::any_of(links.foreseen_out.begin(), links.foreseen_out.end(), has_child);
}

bool Graph::is_needed(TaskId task) const {
  const std::vector<std::uint32_t>& out = links_[index_of(task.step)].out;
  return std::any_of(out.begin(), out.end(),
                     [&](std::uint32_t edge) { return group(edges_[edge], task).wanted; });
}

void Graph::want(TaskId task) {
  if (std::exchange(tasks_[task].wanted, true)) return;
  ++counts_[index_of(task.step)][index_of(progress(task))];
  if (progress(task) == Progress::ready) changes_.ready.push_back(task);
  for (const std::uint32_t number : links_[index_of(task.step)].in) {
    Edge& edge = edges_[number];
    Group& above = group(edge, task);
    if (std::exchange(above.wanted, true)) continue;
    for (std::uint32_t i = above.first_parent; i != kEnd; i = edge.next_parent[i]) want({edge.from, i});
  }
}

void Graph::introduce(TaskId task, const std::optional<Prior>& prior) {
  ensure(progress(task) == Progress::unseen, "a task is introduced once");
  if (choosy_ && is_needed(task)) want(task);
  if (prior && footing(task) == Footing::firm && parents(task) == prior->parents) {
    return conclude(task, Progress::done, prior->stamp);
  }
  if (prior) priors_.emplace(task, *prior);
  set(task, Progress::waiting);
  review(task);
}

void Graph::introduce_all() {
  for (const Span& span : catalog_.spans()) {
    for (std::uint32_t i = span.begin; i < span.end; ++i) introduce({span.step, i});
  }
}

void Graph::review(TaskId task) {
  const Progress next = standing(task);
  if (next == progress(task)) return;
  if (next == Progress::blocked) {
    changes_.blocked.push_back(task);
    return conclude(task, next, 0);
  }
  if (next == Progress::ready && !priors_.empty()) {
    if (const auto prior = priors_.find(task);
        prior != priors_.end() && prior->second.parents == parents(task)) {
      changes_.restored.push_back(task);
      return conclude(task, Progress::done, prior->second.stamp);
    }
  }
  set(task, next);
  if (next == Progress::ready && wanted(task)) changes_.ready.push_back(task);
}

void Graph::review_children(const Edge& edge, const Group& group) {
  for (std::uint32_t i = group.first_child; i != kEnd; i = edge.next_child[i]) {
    const TaskId child{edge.to, i};
    if (progress(child) == Progress::waiting || progress(child) == Progress::ready) {
      review(child);
    } else if (is_under_way(progress(child))) {
      if (group.remaining > 0) {
        changes_.shaken.push_back(child);
      } else if (group.provisional == 0) {
        changes_.firmed.push_back(child);
      }
    }
  }
}

void Graph::conclude(TaskId task, Progress progress, Hash stamp) {
  set(task, progress);
  if (!priors_.empty()) priors_.erase(task);
  for (const std::uint32_t number : links_[index_of(task.step)].out) {
    Edge& edge = edges_[number];
    Group& home = group(edge, task);
    --home.remaining;
    home.stamps += stamp;
    if (progress == Progress::provisional) ++home.provisional;
    const bool first_failure =
        (progress == Progress::failed || progress == Progress::blocked) && !std::exchange(home.failed, true);
    if (home.remaining == 0 || first_failure) review_children(edge, home);
  }
}

void Graph::start(TaskId task) {
  ensure(progress(task) == Progress::ready, "only a ready task starts");
  if (!priors_.empty()) priors_.erase(task);
  set(task, Progress::running);
}

void Graph::put_back(TaskId task) {
  ensure(progress(task) == Progress::running, "only a running task is put back");
  set(task, Progress::waiting);
  review(task);
}

void Graph::succeed(TaskId task, Hash stamp) {
  ensure(progress(task) == Progress::running, "only a running task succeeds");
  conclude(task, Progress::provisional, stamp);
}

void Graph::commit(TaskId task) {
  ensure(progress(task) == Progress::provisional, "only a provisional result is committed");
  set(task, Progress::done);
  for (const std::uint32_t number : links_[index_of(task.step)].out) {
    Edge& edge = edges_[number];
    Group& home = group(edge, task);
    if (--home.provisional == 0 && home.remaining == 0) review_children(edge, home);
  }
}

void Graph::undo(TaskId task, Hash stamp) {
  ensure(progress(task) == Progress::provisional, "only a provisional result is undone");
  set(task, Progress::running);
  for (const std::uint32_t number : links_[index_of(task.step)].out) {
    Edge& edge = edges_[number];
    Group& home = group(edge, task);
    --home.provisional;
    home.stamps -= stamp;
    if (++home.remaining == 1) review_children(edge, home);
  }
}

bool Graph::finish(TaskId task, Hash stamp) {
  if (progress(task) > Progress::running) return false;
  conclude(task, Progress::done, stamp);
  return true;
}

bool Graph::fail(TaskId task) {
  if (progress(task) > Progress::running) return false;
  conclude(task, Progress::failed, 0);
  return true;
}

std::vector<Span> Graph::expand(TaskId reading, const std::vector<Item>& items) {
  std::vector<Span> spans = catalog_.add_items(reading, items);
  link(spans);
  return spans;
}

bool Graph::gathers(StepId step) const {
  const std::vector<std::uint32_t>& in = links_[index_of(step)].in;
  return std::any_of(in.begin(), in.end(), [&](std::uint32_t edge) { return edges_[edge].gathers; });
}

Hash Graph::gathered_key(TaskId task) const {
  Hash key = 0;
  for (const std::uint32_t number : links_[index_of(task.step)].in) {
    if (edges_[number].gathers) key = hash_number(group(edges_[number], task).stamps, key);
  }
  return key;
}

std::vector<TaskId> Graph::gathered(TaskId task) const {
  std::vector<TaskId> all;
  for (const std::uint32_t number : links_[index_of(task.step)].in) {
    const Edge& edge = edges_[number];
    if (!edge.gathers) continue;
    const auto first = std::ssize(all);
    for (std::uint32_t i = group(edge, task).first_parent; i != kEnd; i = edge.next_parent[i]) {
      const Progress state = progress({edge.from, i});
      if (state == Progress::done || state == Progress::provisional) all.push_back({edge.from, i});
    }
    const Stage& from = catalog_.stage(edge.from);
    if (!from.grows) continue;
    // These were numbered in whatever order their sets were read.
    std::sort(all.begin() + first, all.end(), [&](TaskId a, TaskId b) {
      for (const SetId set : from.sets) {
        const std::uint32_t left = catalog_.item_in(a, set);
        const std::uint32_t right = catalog_.item_in(b, set);
        if (left != right) return left < right;
      }
      return false;
    });
  }
  return all;
}

Graph::Walk::Walk(const Graph& graph) : graph_(&graph) {
  for (const Edge& edge : graph.edges_) up_.emplace_back(edge.groups.size());
  down_ = up_;
}

void Graph::Walk::parents(TaskId task, const std::function<void(TaskId)>& visit) {
  const Links& links = graph_->links_[index_of(task.step)];
  for (const auto* numbers : {&links.in, &links.foreseen_in}) {
    for (const std::uint32_t number : *numbers) {
      const Edge& edge = graph_->edges_[number];
      const std::uint32_t home = graph_->group_number(edge, task);
      if (up_[number][home]) continue;
      up_[number][home] = true;
      for (std::uint32_t i = edge.groups[home].first_parent; i != kEnd; i = edge.next_parent[i]) {
        visit({edge.from, i});
      }
    }
  }
}

void Graph::Walk::dependents(TaskId task, const std::function<void(TaskId)>& visit) {
  for (const std::uint32_t number : graph_->links_[index_of(task.step)].out) {
    const Edge& edge = graph_->edges_[number];
    const std::uint32_t home = graph_->group_number(edge, task);
    if (down_[number][home]) continue;
    down_[number][home] = true;
    for (std::uint32_t i = edge.groups[home].first_child; i != kEnd; i = edge.next_child[i]) {
      visit({edge.to, i});
    }
  }
}

}  // namespace packrun
