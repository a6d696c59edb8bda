#include "packrun/simulate/job.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "packrun/base/error.h"

namespace packrun::simulate {
namespace {

void finish_foreign_steps(graph::TaskGraph& graph, const std::vector<bool>& own,
                          const std::vector<graph::TaskRange>& spans) {
  for (const graph::TaskRange& span : spans) {
    if (index_of(span.step) >= own.size() || own[index_of(span.step)]) continue;
    for (std::uint32_t index = span.begin; index < span.end; ++index) graph.finish({span.step, index}, 1);
  }
}

/// One scheduler serves all the jobs of a chain, as the state folder would carry what it has learned.
class Chain final : SimNode::Host {
 public:
  Chain(graph::TaskGraph& graph, scheduler::UsageEstimator& model,
        const scheduler::SchedulerSettings& settings, Workload& script)
      : graph_(&graph),
        script_(&script),
        own_steps_(settings.scope.steps),
        scheduler_(graph, model, settings) {
    order::Prepare prepare;
    for (const workflow::Step& step : workflow().steps)
      prepare.steps.push_back({.persistent = step.command.persistent});
    for (const protocol::NodeInfo& info : settings.nodes) {
      nodes_.emplace_back(id_at<NodeId>(nodes_.size()), info, timeline_, static_cast<Host&>(*this));
      nodes_.back().handle(prepare);
    }
  }

  SimResult run(std::optional<Duration> time_limit) {
    // One job without progress may still teach that a task is too long. Two end a chain.
    for (int fruitless = 0;; ++outcome_.jobs) {
      if (time_limit) scheduler_.set_time_left(timeline_.now(), *time_limit, *time_limit);
      progressed_ = false;
      run_one();
      outcome_.left = scheduler_.pending_steps(timeline_.now());
      fruitless = progressed_ ? 0 : fruitless + 1;
      if (fruitless == 2 || std::ranges::none_of(outcome_.left, waits_for_next_job)) break;
    }
    return std::move(outcome_);
  }

 private:
  static bool waits_for_next_job(const scheduler::PendingStep& holdup) {
    return holdup.reason == graph::PendingReason::time && !holdup.limit_needed;
  }

  const workflow::Workflow& workflow() const { return graph_->catalog().workflow(); }

  void report(NodeId node, protocol::Report&& report) override {
    reports_.emplace_back(node, std::move(report));
  }
  TaskProfile begin(NodeId node, const order::Start& start) override { return script_->profile(node, start); }

  void run_one() {
    while (true) {
      const Instant now = timeline_.now();
      for (auto& [node, report] : reports_) {
        if (std::holds_alternative<report::Ended>(report)) outcome_.length = now.time_since_epoch();
        scheduler_.handle(node, std::move(report), now);
      }
      reports_.clear();
      std::optional<Instant> next = scheduler_.advance(now);
      if (act() || !reports_.empty()) continue;
      if (scheduler_.idle()) return;

      if (const auto event = timeline_.next(); event && (!next || *event < *next)) next = event;
      if (!next) broken("the scheduler is not idle, and waits for nothing");
      note_waits(*next);
      timeline_.advance_to(std::max(*next, now + Duration{1}));
    }
  }

  /// Whether the scheduler was told anything.
  bool act() {
    scheduler::Actions& actions = scheduler_.actions();
    for (auto& [node, order] : actions.orders) nodes_[index_of(node)].handle(std::move(order));
    for (const scheduler::Attempt& attempt : actions.settled) count(attempt);
    for (scheduler::Actions::Unfit& unfit : actions.unfit) fail(unfit.task, std::move(unfit.reason));
    actions.orders.clear();
    actions.begun.clear();
    actions.settled.clear();
    actions.blocked.clear();
    actions.restored.clear();
    actions.unfit.clear();
    actions.messages.clear();
    if (actions.to_prepare.empty() && actions.to_expand.empty()) return false;

    for (const TaskId task : std::exchange(actions.to_prepare, {})) {
      scheduler_.prepared(task, graph_->parents_stamp(task), script_->input(task));
    }
    for (const TaskId reading : std::exchange(actions.to_expand, {})) read(reading);
    return true;
  }

  void read(TaskId reading) {
    const std::vector<graph::TaskRange> spans = graph_->expand(reading, script_->expand(reading));
    for (const graph::TaskRange& span : spans) {
      for (std::uint32_t index = span.begin; index < span.end; ++index) graph_->introduce({span.step, index});
    }
    finish_foreign_steps(*graph_, own_steps_, spans);
    graph_->finish(reading, 1);
    scheduler_.add(spans);
  }

  void count(const scheduler::Attempt& attempt) {
    const report::Ended& ended = attempt.ended;
    const protocol::Reservation& held = attempt.reservation;
    const double seconds = to_seconds(ended.elapsed);
    double gpus = 0;
    for (const std::uint32_t device : held.devices) {
      const Bytes whole = scheduler_.resources().info(attempt.node).devices[device].memory;
      gpus += held.gpu_memory > Bytes{} && whole > Bytes{} ? held.gpu_memory / whole : 1;
    }
    outcome_.reserved.cpus += held.cpus * seconds;
    outcome_.reserved.bytes += static_cast<double>(held.memory.count()) * seconds;
    outcome_.reserved.gpus += gpus * seconds;
    outcome_.used.cpus += to_seconds(ended.cpu_time);
    outcome_.used.bytes += static_cast<double>(ended.peak.count()) * seconds;
    outcome_.used.gpus += gpus * seconds;

    if (ended.ending == protocol::Ending::memory_stop || ended.ending == protocol::Ending::crowded_out)
      ++outcome_.memory_stops;
    if (ended.ending == protocol::Ending::interrupted) ++outcome_.interrupted;
    if (attempt.disposition == scheduler::Disposition::done) ++outcome_.done;
    if (attempt.disposition == scheduler::Disposition::failed) fail(attempt.id.task, ended.reason);
    const bool resumable = workflow().step(attempt.id.task.step).command.resumable;
    progressed_ =
        progressed_ || attempt.disposition != scheduler::Disposition::requeue || (resumable && seconds > 0);
    script_->settled(attempt);
  }

  void fail(TaskId task, std::string reason) {
    ++outcome_.failed;
    const auto same_step = [&](const scheduler::Actions::Unfit& known) {
      return known.task.step == task.step;
    };
    if (std::ranges::none_of(outcome_.refused, same_step))
      outcome_.refused.push_back({task, std::move(reason)});
  }

  /// Samples what holds tasks up, ever less often, since asking costs far more than an event.
  void note_waits(Instant until) {
    const Duration span = until - noted_until_;
    if (span * 64 < until.time_since_epoch()) return;
    noted_until_ = until;
    std::map<graph::PendingReason, std::int64_t> held_up;
    for (const scheduler::PendingStep& holdup : scheduler_.pending_steps(timeline_.now())) {
      held_up[holdup.reason] += graph_->count(holdup.step, graph::TaskPhase::ready);
    }
    const auto most = std::ranges::max_element(held_up, {}, [](const auto& entry) { return entry.second; });
    if (most != held_up.end()) outcome_.waits[most->first] += span;
  }

  graph::TaskGraph* graph_;
  Workload* script_;
  std::vector<bool> own_steps_;
  scheduler::Scheduler scheduler_;
  EventQueue timeline_;
  std::deque<SimNode> nodes_;
  std::vector<std::pair<NodeId, protocol::Report>> reports_;
  SimResult outcome_;
  Instant noted_until_;
  bool progressed_ = false;
};

}  // namespace

SimResult run_jobs(graph::TaskGraph& graph, scheduler::UsageEstimator& model,
                   const scheduler::SchedulerSettings& settings, Workload& script,
                   std::optional<Duration> time_limit) {
  finish_foreign_steps(graph, settings.scope.steps, graph.catalog().ranges());
  return Chain(graph, model, settings, script).run(time_limit);
}

}  // namespace packrun::simulate
