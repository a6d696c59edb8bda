#include "packrun/view/why.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "packrun/base/text.h"
#include "packrun/view/logs.h"
#include "view/explanation.h"
#include "view/measures.h"

namespace packrun::view {
namespace {

Style style_of(store::TaskState state) {
  constexpr std::array styles{Style::plain, Style::busy, Style::good, Style::bad, Style::warning};
  return index_of(state) < styles.size() ? styles[index_of(state)] : Style::faint;
}

std::string ending_text(const Snapshot& snapshot, const store::AttemptRow& attempt) {
  std::string text(name_of(ending_of(snapshot, attempt)));
  std::replace(text.begin(), text.end(), '_', ' ');
  const std::string_view reason = snapshot.history.text(attempt.reason);
  return reason.empty() ? text : fmt::format("{}: {}", text, reason);
}

void add_holders(StyledLines& lines, const Explanation& explanation, const Terminal& terminal) {
  std::size_t width = 0;
  for (const auto& holder : explanation.holders) width = std::max(width, StyledLine(holder.name()).width());
  for (const auto& holder : explanation.holders) {
    StyledLine line =
        StyledLine("  " + holder.name()).pad_to(width + 4).add(name_of(holder.state), style_of(holder.state));
    wrap(lines, line.add("  "), holder.reason, terminal.columns);
  }
  const auto hidden = explanation.holder_count - std::ssize(explanation.holders);
  if (hidden > 0) lines.emplace_back(fmt::format("  and {} more", hidden), Style::faint);
}

void add_attempts(StyledLines& lines, const Snapshot& snapshot, const TaskView& task,
                  const Terminal& terminal) {
  constexpr std::size_t kColumns = 7;
  const auto attempts = attempts_of(snapshot.history, task);
  if (attempts.empty()) return;
  std::vector<std::array<std::string, kColumns>> rows{{"#", "JOB", "NODE", "GPUS", "BUDGET", "PEAK", "TIME"}};
  for (const auto* attempt : attempts) {
    const Measures m = measures_of(snapshot, attempt);
    rows.push_back({std::to_string(m.number), std::string(m.job.value_or("")),
                    std::string(m.node.value_or("")), std::string(snapshot.history.text(attempt->gpus)),
                    or_dash(m.budget), or_dash(m.peak), or_dash(m.elapsed)});
  }
  std::array<std::size_t, kColumns> widths{};  // Zero for a column with nothing in it.
  for (std::size_t row = 1; row < rows.size(); ++row) {
    for (std::size_t c = 0; c < kColumns; ++c) {
      if (!rows[row][c].empty())
        widths[c] = std::max({widths[c], StyledLine(rows[row][c]).width(), rows[0][c].size()});
    }
  }
  lines.emplace_back();
  for (std::size_t row = 0; row < rows.size(); ++row) {
    const Style style = row == 0 ? Style::faint : Style::plain;
    StyledLine line("  ");
    for (std::size_t c = 0; c < kColumns; ++c) {
      const std::size_t next = line.width() + widths[c] + 2;
      if (widths[c] > 0) line.add(rows[row][c], style).pad_to(next);
    }
    wrap(lines, line, row == 0 ? "ENDING" : ending_text(snapshot, *attempts[row - 1]), terminal.columns,
         style);
  }
}

void add_log(StyledLines& lines, const Snapshot& snapshot, const TaskView& task, const Terminal& terminal) {
  constexpr std::size_t kLogLines = 10;
  if (task.last == nullptr || task.last->ending == protocol::Ending::done) return;
  const auto log = last_lines(snapshot, task, kLogLines);
  if (log.empty()) return;
  lines.emplace_back();
  for (const auto& line : log)
    lines.push_back(StyledLine(terminal.unicode ? "  │ " : "  | ", Style::faint).add(line));
  lines.emplace_back();
  lines.push_back(StyledLine("Next: ").add(snapshot.command("log", shell_quote(task.name())), Style::bold));
}

}  // namespace

StyledLines why_lines(const Snapshot& snapshot, const TaskView& task, const Terminal& terminal) {
  const Explanation explanation = explain(snapshot, task);
  StyledLines lines{
      StyledLine(task.name(), Style::bold).add("  ").add(name_of(task.state), style_of(task.state))};
  // Unwrapped where no person is looking, so that a script finds a reason in one piece.
  Terminal page = terminal;
  if (!terminal.interactive) page.columns = std::string::npos / 2;
  for (const auto& sentence : explanation.sentences) wrap(lines, {}, sentence, page.columns);
  add_holders(lines, explanation, page);
  add_attempts(lines, snapshot, task, page);
  add_log(lines, snapshot, task, page);
  return lines;
}

std::string why_json(const Snapshot& snapshot, const TaskView& task) {
  const Explanation explanation = explain(snapshot, task);
  JsonWriter json;
  write_task_fields(json.begin_object(), snapshot, task);
  json.field("explanation", explanation.sentences).field("waits_for", explanation.waits_for);
  json.field("held_by_count", explanation.holder_count).key("held_by").begin_array();
  for (const auto& holder : explanation.holders) {
    json.begin_object().field("task", holder.name()).field("state", name_of(holder.state));
    json.field("reason", holder.reason).end_object();
  }
  json.end_array().key("history").begin_array();
  for (const auto* attempt : attempts_of(snapshot.history, task)) {
    json.begin_object()
        .field("attempt", attempt->number)
        .field("ending", name_of(ending_of(snapshot, *attempt)));
    write_measures(json, measures_of(snapshot, attempt));
    json.field("reason", snapshot.history.text(attempt->reason));
    json.field("cause", snapshot.history.text(attempt->cause)).end_object();
  }
  return json.end_array().end_object().take() + '\n';
}

}  // namespace packrun::view
