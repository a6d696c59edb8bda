// Chooses and writes the rows of the page's table of tasks.

#include <algorithm>
#include <bit>
#include <cctype>
#include <set>
#include <utility>

#include "packrun/base/text.h"
#include "packrun/view/report.h"
#include "view/analysis/attempt_metrics.h"

namespace packrun::view {
namespace {

constexpr std::size_t kMaxRows = 20'000;
constexpr std::size_t kMaxBytes = 1'800'000;

/// `lowered` is in lower case.
bool contains_ignoring_case(std::string_view text, std::string_view lowered) {
  const auto same = [](unsigned char a, unsigned char b) { return std::tolower(a) == b; };
  return std::search(text.begin(), text.end(), lowered.begin(), lowered.end(), same) != text.end();
}

std::vector<TaskView> matching_tasks(const Snapshot& snapshot, const TableQuery& query) {
  const std::string text = lower(query.text);
  std::string name;
  const auto has_text = [&](const TaskView& task) {
    name = task.step->name;
    if (!task.item.empty()) name.append(1, '/').append(task.item);
    return contains_ignoring_case(name, text) || contains_ignoring_case(task.reason, text) ||
           (task.last != nullptr && contains_ignoring_case(node_name(snapshot.history, *task.last), text));
  };
  std::vector<TaskView> tasks;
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
class BoundedRows {
 public:
  BoundedRows(JsonWriter& json, const Snapshot& snapshot, const std::vector<TaskView>& tasks)
      : json_(json), snapshot_(snapshot), tasks_(tasks), start_(json.size()), written_(tasks.size()) {}

  /// Fills at most `fraction` of the room that is left.
  template <class Wanted>
  void add_if(double fraction, Wanted wanted) {
    const double limit = filled() + fraction * (1 - filled());
    for (std::size_t index = 0; index < tasks_.size() && filled() < limit; ++index) {
      if (wanted(tasks_[index])) add(index);
    }
  }

  template <class Metric>
  void add_highest(Metric AttemptRow::*metric) {
    constexpr std::size_t kCount = 500;
    std::set<std::pair<Metric, std::size_t>> highest;
    for (std::size_t index = 0; index < tasks_.size(); ++index) {
      const AttemptRow* last = tasks_[index].last;
      if (last == nullptr || (highest.size() == kCount && last->*metric <= highest.begin()->first)) continue;
      highest.emplace(last->*metric, index);
      if (highest.size() > kCount) highest.erase(highest.begin());
    }
    for (auto each = highest.rbegin(); each != highest.rend(); ++each) add(each->second);
  }

  /// Samples the tasks with ever smaller strides, so that the rows cover the whole list.
  void add_evenly() {
    for (std::size_t stride = std::bit_ceil(tasks_.size()); stride > 0 && filled() < 1; stride /= 2) {
      for (std::size_t index = 0; index < tasks_.size() && filled() < 1; index += stride) add(index);
    }
  }

 private:
  double filled() const {
    return std::max(static_cast<double>(count_) / kMaxRows,
                    static_cast<double>(json_.size() - start_) / kMaxBytes);
  }

  void add(std::size_t index) {
    if (written_[index] || filled() >= 1) return;
    written_[index] = true;
    ++count_;
    const TaskView& task = tasks_[index];
    const AttemptMetrics metrics = metrics_of(snapshot_, task.last);
    json_.begin_array().value(index).value(task.name()).value(name_of(task.state)).value(metrics.number);
    json_.value(metrics.node).value(metrics.gpus).value(metrics.budget).value(metrics.peak);
    json_.value(metrics.elapsed).value(metrics.exit_code).value(task.reason).end_array();
  }

  JsonWriter& json_;
  const Snapshot& snapshot_;
  const std::vector<TaskView>& tasks_;
  std::size_t start_;
  std::size_t count_ = 0;
  std::vector<bool> written_;
};

}  // namespace

std::string table_data(const Snapshot& snapshot, const TableQuery& query) {
  JsonWriter json;
  const std::vector<TaskView> tasks = matching_tasks(snapshot, query);
  json.begin_object().field("matching", tasks.size()).key("rows").begin_array();
  BoundedRows rows(json, snapshot, tasks);
  rows.add_if(0.5, [](const TaskView& task) { return task.state == TaskState::failed; });
  rows.add_if(0.5, [](const TaskView& task) { return task.state == TaskState::running; });
  rows.add_highest(&AttemptRow::peak);
  rows.add_highest(&AttemptRow::elapsed);
  rows.add_if(0.5, [](const TaskView& task) { return task.last != nullptr && task.last->number > 1; });
  rows.add_evenly();
  return json.end_array().end_object().take();
}

}  // namespace packrun::view
