#include "node/memory/tree_meter.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <unordered_set>

#include <csignal>
#include "packrun/base/ranges.h"

namespace packrun::node {
namespace {

/// Mapped files can be dropped and read again, but a program needs some of its code to run at all.
constexpr Bytes kProgramText = mib(16);
constexpr Bytes kWorthMeasuring = mib(8);

}  // namespace

ProcessMeter::ProcessMeter(pid_t id)
    : pid(id),
      statm_(id, "statm"),
      status_(id, "status"),
      stat_(id, "stat"),
      children_(id, fmt::format("task/{}/children", id)) {}

bool ProcessMeter::refresh() {
  const auto statm = statm_.read();
  if (!statm || *statm == last_statm_) return statm.has_value();
  last_statm_ = *statm;
  const std::string_view status = status_.read().value_or("");
  shmem = size_field(status, "RssShmem:");
  file = size_field(status, "RssFile:");
  // Before Linux 4.5 only the sum is given.
  anon = size_field(status, "VmRSS:") - shmem - file;
  largest = std::max(largest, anon + shmem + file);
  threaded_ = number_field(status, "Threads:") > 1;
  // The flag is read after the sizes, so that memory allocated after an exec never counts as inherited.
  forked = forked && stat().forked;
  return true;
}

Bytes ProcessMeter::size(MemoryAccounting accounting) const {
  return anon + shmem + (accounting == MemoryAccounting::summed_rss ? file : std::min(file, kProgramText));
}

std::vector<pid_t> ProcessMeter::children(bool of_all_threads) {
  const auto listed = threaded_ && of_all_threads ? std::nullopt : children_.read();
  return listed ? parse_pids(*listed) : children_of(pid);
}

void TreeMeter::discover(bool of_all_threads) {
  // A listing may miss a process, but none can leave a subreaper's tree, so each is kept until it ends.
  std::erase_if(processes_, [&](ProcessMeter& process) {
    if (process.refresh()) return false;
    note_gone(process.largest);
    return true;
  });
  if (std::erase_if(hidden_, [](pid_t pid) { return !is_hidden(pid); }) > 0) note_gone({});
  std::unordered_set<pid_t> known(hidden_.begin(), hidden_.end());
  for (const ProcessMeter& process : processes_) known.insert(process.pid);
  const std::size_t hidden_before = hidden_.size();
  const auto add = [&](const std::vector<pid_t>& children) {
    for (const pid_t child : children) {
      if (!known.insert(child).second || processes_.emplace_back(child).refresh()) continue;
      processes_.pop_back();
      if (is_hidden(child)) hidden_.push_back(child);
    }
  };
  add(keeper_.children(false));
  // The children of a hidden process cost a scan of /proc.
  std::size_t visible = 0, hidden = of_all_threads ? 0 : hidden_before;
  while (visible < processes_.size() || hidden < hidden_.size())
    add(visible < processes_.size() ? processes_[visible++].children(of_all_threads)
                                    : children_of(hidden_[hidden++]));
}

ProcessStat TreeMeter::follow_stat(ProcessMeter& process) {
  const ProcessStat stat = process.stat();
  if (std::exchange(process.reaped_faults, stat.reaped_faults) != stat.reaped_faults) note_gone({});
  return stat;
}

TreeExits TreeMeter::exits() {
  TreeExits exits;
  const auto examine = [&](ProcessMeter& process) {
    const std::string_view status = process.status();
    // A parent that ignores SIGCHLD keeps no count of its children.
    if (has_signal(status, "SigIgn:", SIGCHLD)) note_gone({});
    if (status.empty()) {
      note_gone(process.largest);
    } else if (has_signal(status, "ShdPnd:", SIGKILL)) {
      exits.kill_is_unnoticed = !exits.killed && number_field(status, "VmRSS:");
      exits.killed = std::max(process.largest, exits.killed.value_or(Bytes{}));
    } else if (const Bytes held = std::min(process.anon, process.anon_before);
               held > exits.survivor &&
               trim(ProcFile(process.pid, "oom_score_adj").read().value_or("")) == "1000") {
      exits.survivor = held;
    }
  };
  // A child that is reaped meanwhile shows in its parent, which is why the parents' counts are read last.
  examine(keeper_);
  for (ProcessMeter& process : processes_) examine(process);
  for (ProcessMeter& process : processes_) follow_stat(process);
  follow_stat(keeper_);
  if (!hidden_.empty()) note_gone({});
  exits.gone = gone_;
  return exits;
}

void TreeMeter::forget_exits() {
  gone_.reset();
  for (ProcessMeter& process : processes_) process.anon_before = process.anon;
}

Bytes TreeMeter::presume_overlap() {
  Bytes overlap, largest_anon = keeper_.anon, largest_shmem;
  for (ProcessMeter& process : processes_) {
    const Bytes possible = process.forked ? std::min(process.anon, largest_anon) : Bytes{};
    const Bytes inherited = std::min(possible, process.inherited.value_or(possible));
    process.inherited = inherited;
    overlap += inherited + std::min(process.shmem, largest_shmem);
    largest_anon = std::max(largest_anon, process.anon);
    largest_shmem = std::max(largest_shmem, process.shmem);
  }
  return overlap;
}

TreeUse TreeMeter::sample(bool of_all_threads) {
  keeper_.refresh();
  discover(of_all_threads);
  if (of_all_threads) {
    // Exits that are noted now can be cleared of an OOM kill that comes later.
    follow_stat(keeper_);
    for (ProcessMeter& process : processes_) follow_stat(process);
  }
  TreeUse use{.keeper = keeper_.size(accounting_)};
  Bytes largest_shmem;
  for (const ProcessMeter& process : processes_) {
    use.used += process.size(accounting_);
    use.shmem += process.shmem;
    largest_shmem = std::max(largest_shmem, process.shmem);
    use.uncounted_file =
        std::max(use.uncounted_file, process.size(MemoryAccounting::summed_rss) - process.size(accounting_));
  }
  if (accounting_ == MemoryAccounting::summed_rss) return use;

  presumed_ = presume_overlap();
  if (presumed_ < kWorthMeasuring) {
    basis_ = {};
    unshared_ = {};
  }
  const Bytes unshared =
      presumed_ < basis_.presumed ? unshared_.scaled(presumed_ / basis_.presumed) : unshared_;
  use.used -= presumed_ - unshared;
  use.shmem = std::min(use.shmem, largest_shmem + unshared);
  use.all_shmem = use.shmem;
  return use;
}

std::vector<pid_t> TreeMeter::pids() const { return transformed(processes_, &ProcessMeter::pid); }

Duration TreeMeter::take_cpu_time() {
  Duration total = follow_stat(keeper_).cpu_time;
  for (ProcessMeter& process : processes_) total += follow_stat(process).cpu_time;
  total = std::max(total, cpu_time_);
  return total - std::exchange(cpu_time_, total);
}

std::optional<MeasureOverlap> TreeMeter::next_measure(Instant now, bool urgent) {
  if (asked_ || presumed_ < kWorthMeasuring || now < measured_at_ + measure_cost_ * (urgent ? 1 : 50)) {
    return std::nullopt;
  }
  // Writing to a shared page copies it. That changes no size, but it is a page fault.
  std::int64_t faults = 0;
  for (ProcessMeter& process : processes_) faults += process.stat().faults;
  static const Bytes page{sysconf(_SC_PAGESIZE)};
  const Bytes change{std::abs((presumed_ - basis_.presumed).count())};
  if (change + page * std::abs(faults - basis_.faults) < presumed_ / 64) return std::nullopt;
  asked_ = {presumed_, faults};
  return MeasureOverlap{pids()};
}

void TreeMeter::correct(const OverlapResult& measured, Instant now) {
  const auto asked = std::exchange(asked_, std::nullopt);
  measured_at_ = now;
  measure_cost_ = measured.cost;
  if (!asked || !measured.overlap) return;
  basis_ = *asked;
  unshared_ = std::max(Bytes{}, asked->presumed - *measured.overlap);
}

}  // namespace packrun::node
