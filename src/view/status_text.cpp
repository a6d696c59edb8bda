#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "packrun/base/text.h"
#include "packrun/view/status.h"
#include "view/bar.h"
#include "view/figures.h"
#include "view/node_table.h"
#include "view/overview.h"

namespace packrun::view {
namespace {

/// How many of each thing to list.
struct Detail {
  std::size_t steps;
  std::size_t jobs;
  std::size_t nodes;
  std::size_t failures;
  std::size_t log_lines;
};

constexpr std::array<Detail, 7> kDetails{{{1000, 12, 16, 8, 4},
                                          {40, 6, 8, 4, 3},
                                          {20, 4, 6, 3, 2},
                                          {12, 3, 4, 2, 1},
                                          {8, 2, 1, 2, 1},
                                          {6, 2, 1, 1, 1},
                                          {3, 1, 1, 1, 0}}};

Style style_of(Phase phase) {
  constexpr std::array styles{Style::plain,   Style::plain, Style::busy, Style::busy,
                              Style::warning, Style::bad,   Style::good};
  return styles[index_of(phase)];
}

class StatusScreen {
 public:
  StatusScreen(const Snapshot& snapshot, const Overview& overview, const Terminal& terminal, Detail detail)
      : snapshot_(snapshot), overview_(overview), terminal_(terminal), detail_(detail) {}

  StyledLines draw(bool watching) {
    headline();
    steps();
    jobs();
    add_node_table(lines_, overview_.nodes, detail_.nodes, terminal_);
    for (auto& line : lines_) line.clip(terminal_.columns);
    failures();
    for (const auto& note : snapshot_.queue.notes)
      wrap(lines_, StyledLine("  "), note, terminal_.columns, Style::warning);
    for (const auto& damage : snapshot_.history.damage) {
      wrap(lines_, StyledLine("Damaged: ", Style::warning), damage.file + ": " + damage.problem,
           terminal_.columns);
    }
    next(watching);
    return std::move(lines_);
  }

 private:
  void more(std::size_t count, std::string_view noun) {
    if (count == 0) return;
    lines_.emplace_back(fmt::format("  and {}", count_of(static_cast<std::int64_t>(count), noun)),
                        Style::faint);
  }

  void headline() {
    constexpr std::size_t kWidestName = 20;
    const Counts& counts = overview_.counts;
    StyledLine line(overview_.name.empty() ? snapshot_.arguments : overview_.name, Style::bold);
    line.clip(kWidestName).add("  ").add(name_of(overview_.phase), style_of(overview_.phase));
    if (counts.total() > 0) {
      line.add(
          fmt::format("  {}/{} done ({}%)", counts.done, counts.total(), 100 * counts.done / counts.total()));
    }
    if (counts.failed > 0) line.add("  ").add(fmt::format("{} failed", counts.failed), Style::bad);
    if (overview_.eta)
      line.add("  ETA ").add(to_string(Duration(std::chrono::ceil<std::chrono::seconds>(*overview_.eta))),
                             Style::bold);
    lines_.push_back(line);
  }

  static void step_notes(StyledLine& line, const StepProgress& step) {
    std::string_view separator = "  ";
    const auto note = [&](std::int64_t count, std::string_view text, Style style) {
      if (count > 0) line.add(std::exchange(separator, ", ")).add(fmt::format("{} {}", count, text), style);
    };
    note(step.counts.failed, "failed", Style::bad);
    note(step.counts.running, "running", Style::busy);
    note(step.counts.blocked, "blocked", Style::warning);
    if (step.wait)
      line.add(separator).add(fmt::format("waits for {}", describe(step.wait->reason)), Style::faint);
  }

  void steps() {
    constexpr std::size_t kWidestName = 18;
    constexpr std::size_t kCells = 20;
    if (overview_.steps.empty()) return;
    // If some must go, the finished ones go first.
    std::vector<StepProgress> shown = overview_.steps;
    for (auto step = shown.begin(); step != shown.end() && shown.size() > detail_.steps;) {
      step = step->counts.done == step->counts.total() ? shown.erase(step) : step + 1;
    }
    shown.resize(std::min(shown.size(), detail_.steps));
    std::size_t name_width = 0;
    std::size_t digits = 0;
    for (const auto& step : shown) {
      name_width = std::max(name_width, std::min(StyledLine(step.name).width(), kWidestName));
      digits = std::max(digits, std::to_string(step.counts.total()).size());
    }
    lines_.emplace_back();
    for (const auto& step : shown) {
      const Counts& counts = step.counts;
      StyledLine line("  " + step.name);
      line.clip(2 + name_width).pad_to(4 + name_width);
      add_bar(line, terminal_, kCells, static_cast<double>(counts.total()),
              {{static_cast<double>(counts.done), Style::good, "━", "#"},
               {static_cast<double>(counts.failed), Style::bad, "×", "x"},
               {static_cast<double>(counts.running), Style::busy, "─", ">"}});
      if (counts.total() == 0) {
        line.add("  no tasks yet", Style::faint);
      } else {
        line.add(fmt::format("  {:>{}}/{:<{}}", counts.done, digits, counts.total(), digits));
      }
      step_notes(line, step);
      lines_.push_back(line);
    }
    more(overview_.steps.size() - shown.size(), "other step");
  }

  std::string job_notes(const JobProgress& job) const {
    std::vector<std::string> notes;
    if (job.run != nullptr && job.is_over()) {
      const Duration ago = std::max(snapshot_.now - last_seen(*job.run), Duration(std::chrono::seconds(1)));
      notes.push_back(fmt::format("{} ago after {}", to_string(ago), to_string(job.elapsed)));
    } else if (job.run != nullptr) {
      notes.push_back("for " + to_string(job.elapsed));
      if (job.time_left) notes.push_back(to_string(*job.time_left) + " left");
    }
    if (!job.reason.empty()) {
      notes.push_back(job.reason);
    } else if (job.run != nullptr && !job.run->nodes.empty()) {
      notes.push_back(count_of(std::ssize(job.run->nodes), "node") + ", " +
                      to_string(resources_of(*job.run)));
    }
    return join(notes, "; ");
  }

  void jobs() {
    // Of those that are over, only the latest is news.
    std::vector<const JobProgress*> shown;
    for (const auto& job : overview_.jobs) {
      if (!job.is_over()) shown.push_back(&job);
    }
    if (!snapshot_.any_live()) {
      const auto latest = std::find_if(overview_.jobs.rbegin(), overview_.jobs.rend(),
                                       [](const JobProgress& job) { return job.is_over(); });
      if (latest != overview_.jobs.rend()) shown.insert(shown.begin(), &*latest);
    }
    if (shown.empty()) return;
    const std::size_t hidden = shown.size() - std::min(shown.size(), detail_.jobs);
    shown.resize(shown.size() - hidden);
    const auto label = [](const JobProgress& job) {
      const std::string name = job.job.empty() ? "  run" : "  job " + job.job;
      return StyledLine(job.shape.empty() ? name : name + " (" + job.shape + ")");
    };
    std::size_t width = 0;
    for (const auto* job : shown) width = std::max(width, label(*job).width());
    lines_.emplace_back();
    for (const auto* job : shown) {
      StyledLine line = label(*job).pad_to(width + 2).add(name_of(job->phase), style_of(job->phase));
      wrap(lines_, line.add(job->run == nullptr ? "  " : " "), job_notes(*job), terminal_.columns);
    }
    more(hidden, "other job");
  }

  void failures() {
    if (overview_.failures.empty()) return;
    std::int64_t hidden = overview_.counts.failed;
    lines_.emplace_back();
    for (std::size_t i = 0; i < std::min(overview_.failures.size(), detail_.failures); ++i) {
      const FailureGroup& group = overview_.failures[i];
      hidden -= group.count;
      wrap(lines_, StyledLine("  ").add("failed", Style::bad).add(" "), group.title(), terminal_.columns);
      for (std::size_t n = std::min(group.log.size(), detail_.log_lines); n > 0; --n) {
        lines_.push_back(StyledLine(terminal_.unicode ? "    │ " : "    | ", Style::faint)
                             .add(group.log[group.log.size() - n])
                             .clip(terminal_.columns));
      }
    }
    more(static_cast<std::size_t>(hidden), "other failed task");
  }

  /// A command is never cut, so that it can be copied.
  void next(bool watching) {
    auto suggestions = overview_.next;
    if (watching && overview_.phase >= Phase::queued && overview_.phase <= Phase::running)
      suggestions.pop_back();
    if (!suggestions.empty()) lines_.emplace_back();
    std::string_view label = "Next: ";
    for (const auto& suggestion : suggestions) {
      StyledLine& line =
          lines_.emplace_back(std::exchange(label, "      ")).add(suggestion.command, Style::bold);
      const std::string comment = "  # " + suggestion.purpose;
      if (line.width() + comment.size() <= terminal_.columns) line.add(comment, Style::faint);
    }
  }

  const Snapshot& snapshot_;
  const Overview& overview_;
  const Terminal& terminal_;
  Detail detail_;
  StyledLines lines_;
};

}  // namespace

StyledLines status_lines(const Snapshot& snapshot, const Terminal& terminal, bool fit_screen) {
  const Overview overview = overview_of(snapshot);
  StyledLines lines;
  for (const Detail& detail : kDetails) {
    lines = StatusScreen(snapshot, overview, terminal, detail).draw(fit_screen);
    if (!fit_screen) return lines;
    if (lines.size() < terminal.rows) break;
  }
  lines.resize(std::min(lines.size(), std::max<std::size_t>(terminal.rows, 2) - 1));
  for (auto& line : lines) line.clip(terminal.columns);
  return lines;
}

}  // namespace packrun::view
