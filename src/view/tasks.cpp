#include "packrun/view/tasks.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "packrun/base/terminal.h"
#include "packrun/base/text.h"
#include "view/measures.h"

namespace packrun::view {
namespace {

/// Sends a row for each chosen task, many rows at a time.
class RowWriter {
 public:
  RowWriter(const Snapshot& snapshot, bool only_failed, const Output& output)
      : snapshot_(snapshot), only_failed_(only_failed), output_(output) {}

  void json() const {
    JsonWriter json;
    std::string_view separator = "\n";
    write("[", "\n]\n", [&](const TaskView& task) {
      json = {};
      write_task_fields(json.begin_object(), snapshot_, task);
      return std::string(std::exchange(separator, ",\n")) + json.end_object().take();
    });
  }

  void csv() const {
    constexpr std::string_view kHeader =
        "task,step,item,state,attempts,node,gpus,memory_budget,peak_memory,seconds,exit_code,reason,"
        "gpu_memory_budget,peak_gpu_memory\n";
    const auto bytes = [](std::optional<Bytes> size) { return size ? std::to_string(size->count()) : ""; };
    write(kHeader, "", [&](const TaskView& task) {
      const Measures m = measures_of(snapshot_, task.last);
      return fmt::format("{},{},{},{},{},{},{},{},{},{},{},{},{},{}\n", csv_field(task.name()),
                         csv_field(task.step->name), csv_field(task.item), name_of(task.state), m.number,
                         csv_field(m.node.value_or("")), csv_field(gpus_of(task)), bytes(m.budget),
                         bytes(m.peak), m.elapsed ? fmt::format("{:.6f}", to_seconds(*m.elapsed)) : "",
                         m.exit_code ? std::to_string(*m.exit_code) : "", csv_field(task.reason),
                         bytes(m.gpu_budget), bytes(m.gpu_peak));
    });
  }

  void text() const {
    constexpr std::size_t kWidestName = 60;  // A longer one pushes its own row along, and is never cut.
    std::size_t name_width = 4;
    std::size_t node_width = 4;
    visit([&](const TaskView& task) {
      name_width = std::max(name_width, std::min(task.step->name.size() + 1 + task.item.size(), kWidestName));
      if (task.last != nullptr)
        node_width = std::max(node_width, node_name(snapshot_.history, *task.last).size());
    });
    const auto row = [&](const std::array<std::string_view, 9>& c) {
      const std::string line = fmt::format("{:{}}  {:7}  {:>8}  {:{}}  {:>6}  {:>6}  {:>6}  {:>4}  {}",
                                           printable(c[0]), name_width, c[1], c[2], printable(c[3]),
                                           node_width, c[4], c[5], c[6], c[7], printable(c[8]));
      return line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
    };
    write(row({"TASK", "STATE", "ATTEMPTS", "NODE", "BUDGET", "PEAK", "TIME", "EXIT", "REASON"}), "",
          [&](const TaskView& task) {
            const Measures m = measures_of(snapshot_, task.last);
            return row({task.name(), name_of(task.state), std::to_string(m.number), m.node.value_or("-"),
                        or_dash(m.budget), or_dash(m.peak), or_dash(m.elapsed),
                        m.exit_code ? std::to_string(*m.exit_code) : "-", task.reason});
          });
  }

 private:
  template <class Visit>
  void visit(Visit each) const {
    for_each_task(snapshot_, [&](const TaskView& task) {
      if (!only_failed_ || task.state == store::TaskState::failed) each(task);
    });
  }

  template <class Format>
  void write(std::string_view header, std::string_view footer, Format format) const {
    constexpr std::size_t kBatch = 65536;
    std::string text(header);
    visit([&](const TaskView& task) {
      text += format(task);
      if (text.size() < kBatch) return;
      output_(text);
      text.clear();
    });
    output_(text.append(footer));
  }

  std::string_view gpus_of(const TaskView& task) const {
    return task.last == nullptr ? std::string_view() : snapshot_.history.text(task.last->gpus);
  }

  const Snapshot& snapshot_;
  bool only_failed_;
  const Output& output_;
};

}  // namespace

std::string csv_field(std::string_view text) {
  std::string field = printable(text);
  const bool formula = trim(field).find_first_of("=+-@") == 0 && !parse_integer(field);
  if (formula) field.insert(0, 1, '\'');
  if (field.find_first_of("\",;") == std::string::npos) return field;
  std::string quoted = "\"";
  for (const char c : field) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

void write_tasks(const Snapshot& snapshot, TableFormat format, bool only_failed, const Output& output) {
  const RowWriter rows(snapshot, only_failed, output);
  switch (format) {
    case TableFormat::text:
      return rows.text();
    case TableFormat::json:
      return rows.json();
    case TableFormat::csv:
      return rows.csv();
  }
}

}  // namespace packrun::view
