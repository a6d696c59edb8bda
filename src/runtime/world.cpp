#include "packrun/runtime/world.h"

#include <fmt/core.h>
#include <net/if.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "packrun/base/failure.h"
#include "packrun/base/files.h"
#include "packrun/base/log.h"
#include "packrun/base/text.h"
#include "packrun/batch/launch.h"
#include "runtime/hub.h"
#include "runtime/roster.h"
#include "runtime/stop_signals.h"
#include "runtime/supervisor.h"
#include "runtime/worker.h"

namespace packrun::runtime {
namespace {

using namespace std::chrono_literals;
using Master = std::function<ExitStatus(World&)>;

/// Set if a supervisor started this process.
std::optional<Ticket> own_ticket;

[[noreturn]] void exit_now(ExitStatus status) {
  std::fflush(nullptr);
  ::_exit(static_cast<int>(status));
}

/// Calls `action` from another thread, unless this is destroyed within `patience`.
class Watchdog {
 public:
  Watchdog(Duration patience, std::function<void()> action)
      : thread_([this, patience, action = std::move(action)] {
          std::unique_lock lock(mutex_);
          if (!called_off_.wait_for(lock, patience, [this] { return off_; })) action();
        }) {}

  ~Watchdog() {
    {
      const std::scoped_lock lock(mutex_);
      off_ = true;
    }
    called_off_.notify_one();
    thread_.join();
  }

 private:
  std::mutex mutex_;
  std::condition_variable called_off_;
  bool off_ = false;
  std::thread thread_;
};

/// This process's part in a world, from MPI_Init to MPI_Finalize.
class Member {
 public:
  Member(const WorldOptions& options, const Master& master, Environment environment)
      : options_(options), master_(master), environment_(std::move(environment)) {}

  ExitStatus alone(std::optional<batch::Allocation> allocation) {
    catch_stop_signals();
    return lead(nullptr, std::move(allocation));
  }

  ExitStatus under(const batch::Launcher& launcher) {
    if (launcher.size == 1) return alone(batch::detect_allocation(environment_));
    if (launcher.is_srun && mpi_family() == batch::MpiFamily::open_mpi &&
        !environment_.contains("PMIX_RANK") && !environment_.contains("PMI_FD")) {
      return misfit(launcher, "srun offers no way for Open MPI's ranks to find each other");
    }
    const std::string interface = own_ticket ? own_ticket->interface : "";
    if (own_ticket && !interface.empty() && ::if_nametoindex(interface.c_str()) == 0) {
      tell_supervisor(*own_ticket, {Word::Kind::refused,
                                    fmt::format("{} has no network interface '{}'", host_name(), interface)});
      return ExitStatus::ok;
    }
    // MPI's own threads are not to take the signals, and its start-up is not to be interrupted.
    block_stop_signals();
    MpiTransport transport(batch::interface_variables(mpi_family(), interface));
    catch_stop_signals();
    if (launcher.size && *launcher.size != transport.size()) {
      const ExitStatus status =
          misfit(launcher, fmt::format("the launcher started {}, but MPI sees a world of {}",
                                       count_of(*launcher.size, "rank"), transport.size()));
      return finalize(transport, status, true);
    }

    Peers peers(transport);
    if (peers.rank() == kMasterRank) {
      const ExitStatus status = lead(&peers, batch::detect_allocation(environment_));
      return finalize(transport, status, peers.leave());
    }
    // Launchers combine the ranks' exit statuses, so only the master's is ever other than 0.
    if (serve(peers, std::move(keepers_), options_.stated, environment_)) {
      return finalize(transport, ExitStatus::ok, peers.leave());
    }
    peers.dismiss_children();
    exit_now(ExitStatus::ok);
  }

 private:
  /// Every rank finds the fault, and one reports it.
  static ExitStatus misfit(const batch::Launcher& launcher, const std::string& problem) {
    if (own_ticket) {
      tell_supervisor(*own_ticket, {Word::Kind::misfit, problem});
      return ExitStatus::ok;
    }
    if (launcher.rank != 0) return ExitStatus::ok;
    const bool open_mpi = mpi_family() == batch::MpiFamily::open_mpi;
    return reporting_errors([&]() -> ExitStatus {
      throw UserError(problem,
                      fmt::format("leave the launcher out, since packrun starts itself on a job's nodes; or "
                                  "use `srun --mpi={}` or the mpirun of {}, which packrun was built with",
                                  open_mpi ? "pmix" : "pmi2", open_mpi ? "Open MPI" : "MPICH"));
    });
  }

  ExitStatus lead(Peers* peers, std::optional<batch::Allocation> allocation) {
    if (own_ticket) listen_to_supervisor(*own_ticket);
    std::optional<Word> last_word;
    const ExitStatus status = reporting_errors([&] {
      auto roster = call_roll(peers, std::move(allocation), options_.stated, environment_);
      if (!roster) return ExitStatus::stopped_early;
      const auto reached = std::ssize(roster->nodes);
      if (own_ticket && reached < own_ticket->nodes) {
        last_word = {Word::Kind::misfit, fmt::format("its ranks are on {}", count_of(reached, "node"))};
        return ExitStatus::bad_input;
      }
      if (roster->allocation && reached < std::ssize(roster->allocation->nodes) && !in_task()) {
        log::warning(fmt::format(
            "the launcher put ranks on {} of this job's {} nodes; without it, packrun uses them all", reached,
            roster->allocation->nodes.size()));
      }
      if (own_ticket) tell_supervisor(*own_ticket, {Word::Kind::up});
      return master_(*make_hub(*keepers_, std::move(*roster), peers));
    });
    keepers_.reset();
    if (!own_ticket) return status;
    tell_supervisor(*own_ticket,
                    last_word.value_or(Word{Word::Kind::status, std::to_string(static_cast<int>(status))}));
    return ExitStatus::ok;  // Anything else would only make the launcher complain.
  }

  /// `whole` says that every rank is about to do the same.
  static ExitStatus finalize(MpiTransport& transport, ExitStatus status, bool whole) {
    std::fflush(nullptr);
    const bool is_master = transport.rank() == kMasterRank;
    if (!whole && own_ticket) {
      if (is_master) tell_supervisor(*own_ticket, {Word::Kind::ragged});
      exit_now(status);
    }
    const auto give_up = [=] {
      if (whole || !is_master) exit_now(status);
      // The user's launcher would wait for a hung rank for ever.
      ::alarm(5);
      MpiTransport::abort(static_cast<int>(status));
    };
    if (mpi_family() == batch::MpiFamily::mpich) {
      // With a rank missing, its MPI_Finalize aborts with a status of its own. And over TCP it hangs in
      // most runs if a rank enters it while another has yet to leave the barrier.
      if (!whole && is_master) give_up();
      std::this_thread::sleep_for(whole ? 100ms : 2s);
    }
    const Watchdog watchdog(is_master ? 4s : 6s, give_up);
    transport.finalize();
    return status;
  }

  bool in_task() const { return environment_.contains("PACKRUN_TASK"); }

  const WorldOptions& options_;
  const Master& master_;
  Environment environment_;
  std::unique_ptr<node::ForkServer> keepers_ = std::make_unique<node::ForkServer>();
};

/// Whether the job has nodes other than this machine. The shell of `salloc` is often on none of them.
bool reaches_beyond_here(const batch::Allocation& allocation, const Environment& environment) {
  if (allocation.nodes.size() != 1) return allocation.nodes.size() > 1;
  return allocation.scheduler == "slurm" && !environment.contains("SLURMD_NODENAME") &&
         batch::find_grant(allocation, host_name()) == nullptr;
}

}  // namespace

ExitStatus with_world(const WorldOptions& options, const Master& master) {
  Environment environment = current_environment();
  if (const auto launcher = batch::detect_launcher(environment)) {
    return Member(options, master, std::move(environment)).under(*launcher);
  }
  auto allocation = batch::detect_allocation(environment);
  // A task of another packrun has a share of one node, not the job.
  const bool may_launch = !own_ticket && !environment.contains("PACKRUN_TASK");
  if (may_launch && allocation && reaches_beyond_here(*allocation, environment)) {
    return supervise(*allocation, options, environment);
  }
  return Member(options, master, std::move(environment)).alone(std::move(allocation));
}

std::vector<std::string> words_as_typed(std::vector<std::string> words) {
  own_ticket = take_ticket(words);
  const char* remote_shell = std::getenv(batch::kRemoteShellVariable);
  if (remote_shell != nullptr && !own_ticket) {
    exit_now(reporting_errors(
        [&]() -> ExitStatus { replace_process(batch::remote_shell_command(remote_shell, words)); }));
  }
  ::unsetenv(batch::kRemoteShellVariable);
  return words;
}

}  // namespace packrun::runtime
