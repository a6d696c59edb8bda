#include "simulation.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <exception>

#include "job.h"
#include "packrun/base/log.h"
#include "packrun/store/state_folder.h"

namespace packrun::faults {
namespace {

using namespace std::chrono_literals;

/// Far longer than any study takes one task at a time.
constexpr Duration kPatience = 20min;

/// First jobs come and faults strike at random. Once those jobs are over, one more must finish the work.
class Simulation {
 public:
  Simulation(std::uint64_t seed, Coverage& coverage, Sabotage sabotage, const Narrator& narrator)
      : world_(seed, coverage, sabotage, narrator),
        earlier_sink_(
            log::set_sink([this](log::Level, std::string_view text) { world_.ledger.narrate(text); })) {}
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;
  ~Simulation() { log::set_sink(earlier_sink_); }

  std::optional<Violation> run() {
    try {
      world_.ledger.narrate("the workflow:\n" + world_.study.workflow.text);
      stir();
      finish();
    } catch (const std::exception& error) {
      world_.ledger.violate(Promise::no_error, error.what());
    }
    return world_.ledger.violation();
  }

 private:
  void stir() {
    Dice& dice = world_.dice;
    if (dice.one_in(2)) world_.file_delay = dice.up_to(kLease / 2);
    world_.files.set_delay(world_.file_delay);
    world_.ledger.narrate("writes show on other hosts after " + to_string(world_.file_delay));
    const bool together = dice.one_in(2);
    for (int left = dice.between(together ? 2 : 1, 3); left > 0 && !world_.ledger.violation(); --left) {
      Job& job = submit(true);
      for (int faults = dice.between(0, 3); faults > 0; --faults) {
        const Duration delay = dice.up_to(dice.one_in(2) ? 3s : 10s);
        world_.timeline.after(delay, [this, &job] { strike(job); });
      }
      if (!together) {
        wait_for_jobs();
      } else if (!dice.one_in(3)) {
        world_.timeline.advance_to(world_.timeline.now() + dice.up_to(3s));
      }
    }
    wait_for_jobs();
  }

  void finish() {
    if (world_.ledger.violation()) return;
    // Until their last writes show, dead jobs look alive. It would join them, and leave their failures alone.
    world_.timeline.advance_to(world_.timeline.now() + world_.file_delay);
    const Job& last = submit(false);
    wait_for_jobs();
    const auto& conclusion = last.conclusion();
    if (!conclusion || world_.ledger.violation()) return;
    const bool all_done = std::ranges::all_of(
        world_.study.tasks, [](const StudyTask& task) { return task.outcome == store::TaskState::done; });
    if (conclusion->left_to_others ||
        conclusion->status != (all_done ? ExitStatus::ok : ExitStatus::failed)) {
      world_.ledger.violate(Promise::right_result, "the last job, alone and with no fault, exited wrongly");
    }
    world_.files.set_time(world_.timeline.now() + world_.file_delay);
    store::History history;
    store::replay_journals(*world_.files.mount("auditor"), history);
    world_.ledger.audit(history);
  }

  Job& submit(bool rough) {
    Dice& dice = world_.dice;
    if (any_live()) world_.count("jobs at once");
    Job::Request request{.number = static_cast<int>(jobs_.size()) + 1};
    if (rough) {
      request.rough = !dice.one_in(3);
      request.leave_failed = dice.one_in(3);
      if (dice.one_in(3)) request.time_limit = 6s + dice.up_to(14s);
    }
    return jobs_.emplace_back(world_, request);
  }

  void strike(Job& job) {
    if (!job.is_live()) return;
    const Duration length = world_.dice.up_to(kLease * 3);
    switch (world_.dice.between(0, 12)) {
      case 0:
        return job.kill();
      case 1:
        return job.lose_power();
      case 2:
        return job.crash_node();
      case 3:
        return job.cut_off_node(length);
      case 4:
        return job.spoil_node();
      case 5:
        return job.freeze(length);
      case 6:
        return job.stall_disk(length);
      case 7:
        return job.fail_write();
      case 8:
        return job.die_in_write();
      case 9:
        return job.signal_one_rank();
      case 10:
        return job.signal_everything();
      case 11:
        return job.drain();
      default:
        return job.shorten_limit();
    }
  }

  bool any_live() const { return std::ranges::any_of(jobs_, &Job::is_live); }

  void wait_for_jobs() {
    const Instant latest = world_.timeline.now() + kPatience;
    while (any_live() && !world_.ledger.violation()) {
      const auto next = world_.timeline.next();
      if (!next || *next > latest) return world_.ledger.violate(Promise::ends, "a job never ends");
      world_.timeline.advance_to(*next);
    }
  }

  World world_;
  std::deque<Job> jobs_;
  log::Sink earlier_sink_;
};

}  // namespace

std::optional<Violation> run_seed(std::uint64_t seed, Coverage& coverage, Sabotage sabotage,
                                  const Narrator& narrator) {
  return Simulation(seed, coverage, sabotage, narrator).run();
}

}  // namespace packrun::faults
