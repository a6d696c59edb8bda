#include "runtime/narrator.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "packrun/base/files.h"
#include "packrun/base/text.h"

namespace packrun::runtime {
namespace {

using namespace std::chrono_literals;

std::string describe_node(const protocol::NodeInfo& node) {
  std::string text =
      fmt::format("{} ({}), {} of memory ({}) with {} for tasks", count_of(node.cpus, "CPU"),
                  node.cpus_source, to_string(node.memory_limit), node.memory_source, to_string(node.memory));
  if (!node.devices.empty()) {
    text += fmt::format(", {} ({})", count_of(std::ssize(node.devices), "GPU"), node.gpus_source);
  }
  return text;
}

std::string describe_tally(const controller::RunProgress& tally) {
  std::string text = fmt::format("{}/{} done", tally.done, tally.total());
  if (tally.failed > 0) text += fmt::format(", {} failed", tally.failed);
  if (tally.blocked > 0) text += fmt::format(", {} blocked", tally.blocked);
  return text;
}

void show_on_terminal(std::string_view text) {
  [[maybe_unused]] const bool shown = write_all(STDERR_FILENO, text);  // There is nobody else to tell.
}

}  // namespace

Narrator::Narrator(const workflow::Workflow& workflow, const RunOptions& options)
    : workflow_(&workflow),
      options_(&options),
      terminal_(detect_terminal(STDERR_FILENO, current_environment())),
      next_(options.started + (terminal_.interactive ? 300ms : 10s)) {
  sink_before_ = log::set_sink([this](log::Level level, std::string_view message) {
    clear_line();
    sink_before_(level, message);
  });
}

Narrator::~Narrator() {
  clear_line();
  log::set_sink(sink_before_);
}

void Narrator::clear_line() {
  if (line_shown_.exchange(false)) show_on_terminal("\r\x1b[K");
}

void Narrator::tell_nodes(const World& world, std::optional<Duration> time_left) {
  constexpr std::size_t kMostNamed = 4;
  std::vector<std::pair<std::string, std::vector<std::string>>> kinds;
  for (const protocol::NodeInfo& node : world.nodes()) {
    const std::string text = describe_node(node);
    auto kind =
        std::find_if(kinds.begin(), kinds.end(), [&](const auto& each) { return each.first == text; });
    if (kind == kinds.end()) kind = kinds.insert(kind, {text, {}});
    kind->second.push_back(node.name);
  }
  if (const auto& job = world.allocation()) {
    log::info(fmt::format("Job {}: {}{}", printable(job->job), count_of(std::ssize(world.nodes()), "node"),
                          time_left ? fmt::format(", {} left", to_string(*time_left)) : ""));
  }
  for (auto& [text, names] : kinds) {
    const std::size_t unnamed = names.size() - std::min(names.size(), kMostNamed);
    names.resize(names.size() - unnamed);
    log::info(printable(fmt::format("{}{}: {}", join(names, ", "),
                                    unnamed > 0 ? fmt::format(" and {} more", unnamed) : "", text)));
  }
}

Instant Narrator::tell_progress(controller::RunController& coordinator, Instant now) {
  if (now < next_) return next_;
  // A job's log gets a line more rarely the longer the job has run.
  next_ =
      now + (terminal_.interactive ? 250ms : std::clamp<Duration>((now - options_->started) / 2, 10s, 15min));
  if (!coordinator.is_open()) return next_;
  const controller::RunProgress tally = coordinator.progress();
  std::string text = fmt::format("{}, {} running", describe_tally(tally), tally.running);
  if (tally.eta) text += ", ETA " + to_string(std::chrono::ceil<std::chrono::seconds>(*tally.eta));
  if (!terminal_.interactive) {
    log::info(text);
    return next_;
  }
  constexpr std::int64_t kWidth = 20;
  const std::int64_t filled =
      kWidth * (tally.total() - tally.remaining()) / std::max<std::int64_t>(tally.total(), 1);
  StyledLine line("[");
  line.add(std::string(static_cast<std::size_t>(filled), '#'), tally.failed > 0 ? Style::bad : Style::good)
      .pad_to(kWidth + 1)
      .add("] " + text)
      .clip(terminal_.columns - 1);
  show_on_terminal("\r" + line.render(terminal_.colour) + "\x1b[K");
  line_shown_ = true;
  return next_;
}

void Narrator::tell_end(const std::optional<controller::RunProgress>& tally,
                        const controller::RunResult& conclusion) {
  std::string text = printable(workflow_->name) + ": ";
  text += tally ? describe_tally(*tally) : "nothing ran";
  text += " in " + to_string(monotonic_now() - options_->started);
  if (tally && tally->remaining() > 0) text += fmt::format("; {} to go", tally->remaining());
  if (!conclusion.reason.empty()) text += fmt::format(" ({})", printable(conclusion.reason));
  log::info(text);
  if (tally && tally->failed > 0)
    log::info("To see what failed and why: packrun status " + options_->arguments);
  const submit::JobRole& role = options_->role;
  if (conclusion.status == ExitStatus::stopped_early && role.submission.empty() && !role.resubmit) {
    log::info("Progress is saved. Run it again to carry on");
  }
}

}  // namespace packrun::runtime
