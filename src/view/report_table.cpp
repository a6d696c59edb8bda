#include "view/report_table.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <set>
#include <utility>

#include "packrun/base/text.h"
#include "view/measures.h"

namespace packrun::view {
namespace {

constexpr std::size_t kMostRows = 20'000;
constexpr std::size_t kMostBytes = 1'800'000;

using Tasks = std::vector<TaskView>;

/// `folded` is in lower case.
bool holds(std::string_view text, std::string_view folded) {
  const auto same = [](unsigned char a, unsigned char b) { return std::tolower(a) == b; };
  return std::search(text.begin(), text.end(), folded.begin(), folded.end(), same) != text.end();
}

Tasks matching(const Snapshot& snapshot, const TableQuery& query) {
  const std::string text = lower(query.text);
  std::string name;
  const auto has_text = [&](const TaskView& task) {
    name = task.step->name;
    if (!task.item.empty()) name.append(1, '/').append(task.item);
    return holds(name, text) || holds(task.reason, text) ||
           (task.last != nullptr && holds(node_name(snapshot.history, *task.last), text));
  };
  Tasks tasks;
  for (const StepView& step : steps_of(snapshot.history)) {
    if (!query.step.empty() && query.step != step.record->name) continue;
    for_each_task(snapshot, step, [&](const TaskView& task) {
      if ((query.state.empty() || query.state == name_of(task.state)) && (text.empty() || has_text(task))) {
        tasks.push_back(task);
      }
    });
  }
  return tasks;
}

/// Writes rows until there is no more room, and none twice.
class Rows {
 public:
  Rows(JsonWriter& json, const Snapshot& snapshot, const Tasks& tasks)
      : json_(json), snapshot_(snapshot), tasks_(tasks), start_(json.size()), written_(tasks.size()) {}

  /// Fills at most `share` of the room that is left.
  template <class Wanted>
  void add_if(double share, Wanted wanted) {
    const double limit = filled() + share * (1 - filled());
    for (std::size_t index = 0; index < tasks_.size() && filled() < limit; ++index) {
      if (wanted(tasks_[index])) add(index);
    }
  }

  template <class Figure>
  void add_highest(Figure store::AttemptRow::*figure) {
    constexpr std::size_t kCount = 500;
    std::set<std::pair<Figure, std::size_t>> highest;
    for (std::size_t index = 0; index < tasks_.size(); ++index) {
      const store::AttemptRow* last = tasks_[index].last;
      if (last == nullptr || (highest.size() == kCount && last->*figure <= highest.begin()->first)) continue;
      highest.emplace(last->*figure, index);
      if (highest.size() > kCount) highest.erase(highest.begin());
    }
    for (auto each = highest.rbegin(); each != highest.rend(); ++each) add(each->second);
  }

  /// Ever more finely, so that wherever the room ends, all of the list is sampled.
  void add_evenly() {
    for (std::size_t stride = std::bit_ceil(tasks_.size()); stride > 0 && filled() < 1; stride /= 2) {
      for (std::size_t index = 0; index < tasks_.size() && filled() < 1; index += stride) add(index);
    }
  }

 private:
  double filled() const {
    return std::max(static_cast<double>(count_) / kMostRows,
                    static_cast<double>(json_.size() - start_) / kMostBytes);
  }

  void add(std::size_t index) {
    if (written_[index] || filled() >= 1) return;
    written_[index] = true;
    ++count_;
    const TaskView& task = tasks_[index];
    const Measures measures = measures_of(snapshot_, task.last);
    json_.begin_array().value(index).value(task.name()).value(name_of(task.state)).value(measures.number);
    json_.value(measures.node).value(measures.gpus).value(measures.budget).value(measures.peak);
    json_.value(measures.elapsed).value(measures.exit_code).value(task.reason).end_array();
  }

  JsonWriter& json_;
  const Snapshot& snapshot_;
  const Tasks& tasks_;
  std::size_t start_;
  std::size_t count_ = 0;
  std::vector<bool> written_;
};

}  // namespace

void write_table(JsonWriter& json, const Snapshot& snapshot, const TableQuery& query) {
  const Tasks tasks = matching(snapshot, query);
  json.begin_object().field("matching", tasks.size()).key("rows").begin_array();
  Rows rows(json, snapshot, tasks);
  rows.add_if(0.5, [](const TaskView& task) { return task.state == store::TaskState::failed; });
  rows.add_if(0.5, [](const TaskView& task) { return task.state == store::TaskState::running; });
  rows.add_highest(&store::AttemptRow::peak);
  rows.add_highest(&store::AttemptRow::elapsed);
  rows.add_if(0.5, [](const TaskView& task) { return task.last != nullptr && task.last->number > 1; });
  rows.add_evenly();
  json.end_array().end_object();
}

}  // namespace packrun::view
