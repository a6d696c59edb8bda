#include "node/keeper.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/prctl.h>

#include <algorithm>
#include <exception>
#include <thread>

#include "node/attempts.h"
#include "node/leftovers.h"
#include "node/setup.h"
#include "packrun/base/error.h"
#include "packrun/base/files.h"
#include "packrun/base/text.h"

namespace packrun::node {
namespace {

using namespace std::chrono_literals;

class Keeper {
 public:
  Keeper(Fd socket, Board& board, Cell& cell)
      : post_(std::move(socket), board, cell, [this] { return run_errands(); }), marks_(board) {}

  void serve() {
    try {
      while (post_.has_work() || !post_.dismissed()) work();
      if (attempts_) attempts_->retire(2s);
    } catch (const std::exception& error) {
      post_.send(report::Notice{fmt::format("a keeper failed: {}", error.what())});
    }
    post_.children().kill_all();
    post_.flush_fully();
    for (; marks_.due() != Instant::max(); marks_.remove_due()) std::this_thread::sleep_until(marks_.due());
    // Only the last keeper to have used it succeeds.
    if (!scratch_folder_.empty()) rmdir(scratch_folder_.c_str());
  }

 private:
  void work() {
    if (auto next = post_.take())
      return std::visit([this](const auto& message) { this->handle(message); }, *next);
    if (attempts_) attempts_->tend();
    post_.flush();
    post_.wait(Instant::max());
  }

  Instant run_errands() {
    marks_.remove_due();
    return std::min(marks_.due(), attempts_ ? attempts_->flush_log() : Instant::max());
  }

  void handle(const Assign& assignment) {
    if (assignment.step.scratch) scratch_folder_ = assignment.site.scratch_folder;
    assignment.heritage.limits.value_or(own_limits_).apply();
    attempts_.emplace(post_, marks_, assignment);
  }

  void handle(const order::Start& start) {
    if (!attempts_) broken("a keeper is assigned a step before its tasks");
    if (post_.board().signal != 0 || post_.board().lapsed(monotonic_now())) {
      return post_.send(report::Returned{start.slot, start.attempt});
    }
    attempts_->run(start);
  }

  void handle(const order::Retire& retire) {
    post_.flush();
    if (attempts_) attempts_->retire(5s);
    post_.send(report::Retired{retire.slot});
  }

  static void handle(const Pin& pin) {
    constexpr std::size_t kWordBits = 8 * sizeof(unsigned long);
    std::vector<unsigned long> mask;
    for (const int cpu : pin.cpus) {
      const auto bit = static_cast<std::size_t>(cpu);
      mask.resize(std::max(mask.size(), bit / kWordBits + 1));
      mask[bit / kWordBits] |= 1UL << (bit % kWordBits);
    }
    sched_setaffinity(0, mask.size() * sizeof(unsigned long), reinterpret_cast<cpu_set_t*>(mask.data()));
  }

  void handle(const RunSetup& setup) {
    attempts_.reset();
    setup.heritage.limits.value_or(own_limits_).apply();
    post_.send(run_setup(post_, setup));
    (void)post_.children().take_spent();
  }

  void handle(const Sweep& sweep) {
    if (const auto count = kill_processes_of(sweep.runs); count > 0) {
      post_.send(report::Notice{fmt::format("killed {} {} that an earlier run left behind", count,
                                            count == 1 ? "process" : "processes")});
    }
    for (const auto& folder : sweep.folders) remove_tree(folder);
    if (!sweep.own_scratch.empty()) scratch_folder_ = sweep.own_scratch;
    post_.send(Swept{});
  }

  template <class Urgent>
  static void handle(const Urgent&) {
    broken("urgent messages never wait in a keeper's queue");
  }

  const ProcessLimits own_limits_ = ProcessLimits::current();
  Post post_;
  UnfinishedMarks marks_;
  std::optional<Attempts> attempts_;
  std::string scratch_folder_;
};

}  // namespace

void run_keeper(Fd socket, Board& board, Cell& cell) {
  setsid();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_NAME, "packrun-keeper");
  // Tasks inherit it, so the kernel's OOM killer takes the largest of them and not the rank.
  (void)write_all(Fd(open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC)).get(), "1000");
  cell.pid = getpid();
  Keeper(std::move(socket), board, cell).serve();
}

}  // namespace packrun::node
