#include "view/parents.h"

#include <algorithm>
#include <map>
#include <span>
#include <string>

namespace packrun::view {
namespace {

/// A task's id in each of its sets, and in the sets that those are `per`.
using Place = std::map<std::string, std::string_view>;

/// Takes ids apart. The commas of a product and the slash of `parent/child` may also stand inside an id,
/// so each cut is checked against the ids that the state knows.
class IdParser {
 public:
  explicit IdParser(const store::History& history) : history_(history), run_(*defining_run(history)) {
    for (const StepView& step : steps_of(history)) {
      if (step.history != nullptr && step.record->each.size() == 1) {
        known_.try_emplace(step.record->each.front(), &step.history->items);
      }
    }
  }

  Place place_of(const std::vector<std::string>& sets, std::string_view item) const {
    Place place;
    if (!sets.empty() && !cut(sets, item, true, place)) cut(sets, item, false, place);
    return place;
  }

  /// The sets that a place would have.
  std::vector<std::string> with_ancestors(std::vector<std::string> sets) const {
    for (std::size_t i = 0; i < sets.size(); ++i) {
      const auto parent = lookup(run_.started.per, sets[i]);
      if (parent && std::find(sets.begin(), sets.end(), *parent) == sets.end()) sets.push_back(*parent);
    }
    return sets;
  }

 private:
  bool may_have(const std::string& set, std::string_view id) const {
    const auto known = known_.find(set);
    return known == known_.end() || known->second->find(id).has_value();
  }

  bool cut(std::span<const std::string> sets, std::string_view item, bool checked, Place& place) const {
    const std::string& set = sets.front();
    for (auto end = sets.size() == 1 ? item.size() : item.find(','); end != std::string_view::npos;
         end = item.find(',', end + 1)) {
      const auto id = item.substr(0, end);
      if (checked && !may_have(set, id)) continue;
      if (sets.size() > 1 && !cut(sets.subspan(1), item.substr(end + 1), checked, place)) continue;
      add_with_ancestors(set, id, place);
      return true;
    }
    return false;
  }

  bool was_read_for(const std::string& set, std::string_view parent, std::string_view id) const {
    const auto read = history_.items_read.find({set, std::string(parent)});
    if (read == history_.items_read.end()) return false;
    const auto child = id.substr(parent.size() + 1);
    return std::any_of(read->second.items.begin(), read->second.items.end(),
                       [&](const workflow::Item& item) { return item.id == id || item.id == child; });
  }

  void add_with_ancestors(const std::string& set, std::string_view id, Place& place) const {
    const auto parent_set = lookup(run_.started.per, set);
    if (!place.emplace(set, id).second || !parent_set) return;
    std::optional<std::string_view> parent;
    for (auto end = id.find('/'); end != std::string_view::npos; end = id.find('/', end + 1)) {
      const auto candidate = id.substr(0, end);
      if (was_read_for(set, candidate, id)) {
        parent = candidate;
        break;
      }
      if (!parent && may_have(*parent_set, candidate)) parent = candidate;
    }
    add_with_ancestors(*parent_set, parent.value_or(id.substr(0, id.find('/'))), place);
  }

  const store::History& history_;
  const store::RunHistory& run_;
  std::map<std::string, const StringPool*> known_;
};

/// The steps that a task waits for, in the workflow's order, each with the ids that its tasks must agree on.
using Ties = std::map<const store::StepRecord*, Place>;

void add_ties(Ties& ties, const store::History& history, const IdParser& parser,
              const store::StepRecord& waiter, const Place& place) {
  for (const auto& name : waiter.after) {
    const store::StepRecord* record = find_record(history, name);
    if (record == nullptr) continue;
    Place shared;
    for (const auto& set : parser.with_ancestors(record->each)) {
      if (place.contains(set)) shared.emplace(set, place.at(set));
    }
    // Of two ways to one step, the one with fewer conditions takes in the other.
    const auto [tie, is_new] = ties.try_emplace(record, shared);
    if (shared.size() < tie->second.size()) tie->second = shared;
    if (is_new && record->is_expansion) add_ties(ties, history, parser, *record, shared);
  }
}

std::vector<std::uint32_t> agreeing_tasks(const IdParser& parser, const store::StepRecord& record,
                                          const store::StepHistory& step, const Place& place) {
  std::vector<std::uint32_t> found;
  if (record.each.size() == 1 && place.contains(record.each.front())) {
    if (const auto index = step.items.find(place.at(record.each.front()))) found.push_back(*index);
    return found;
  }
  for (std::uint32_t index = 0; index < step.tasks.size(); ++index) {
    const std::string_view item = step.items[index];
    const auto agrees = [&](const Place::value_type& id) {
      if (item.find(id.second) == std::string_view::npos) return false;  // Spares most the parsing.
      return parser.place_of(record.each, item)[id.first] == id.second;
    };
    if (std::all_of(place.begin(), place.end(), agrees)) found.push_back(index);
  }
  return found;
}

}  // namespace

const store::StepRecord* find_record(const store::History& history, std::string_view step) {
  if (const store::RunHistory* run = defining_run(history)) {
    for (const auto& record : run->started.steps) {
      if (record.name == step) return &record;
    }
  }
  return nullptr;
}

void for_each_parent(const Snapshot& snapshot, const TaskView& task,
                     const std::function<void(const TaskView&)>& visit) {
  const store::StepRecord* own = find_record(snapshot.history, task.step->name);
  if (own == nullptr) return;
  const IdParser parser(snapshot.history);
  Ties ties;
  add_ties(ties, snapshot.history, parser, *own, parser.place_of(own->each, task.item));
  for (const auto& [record, place] : ties) {
    const store::StepHistory* step = snapshot.history.find_step(record->name);
    if (step == nullptr) continue;
    for (const std::uint32_t index : agreeing_tasks(parser, *record, *step, place)) {
      if (step->tasks[index].state != store::TaskState::dropped) visit(task_at(snapshot, *step, index));
    }
  }
}

}  // namespace packrun::view
