#pragma once

#include <map>
#include <string>
#include <vector>

#include "packrun/base/text.h"
#include "packrun/scheduler/scheduler.h"
#include "packrun/simulate/sim_node.h"
#include "support/workflow_text.h"

namespace packrun::scheduler {

/// A scheduler whose nodes are played by the test, one report at a time. Each call returns what the
/// scheduler did about it, as `start a/1, done a/0`.
class SchedulerFixture {
 public:
  SchedulerFixture(const std::string& text, const std::vector<Resources>& nodes)
      : workflow_(workflow_from(text)),
        graph_(introduced(workflow_)),
        model_(workflow_.steps.size()),
        scheduler_(graph_, model_, settings_for(nodes)),
        ended_(nodes.size()) {
    for (std::size_t node = 0; node < nodes.size(); ++node) tell(id_at<NodeId>(node), report::Ready{});
  }

  Scheduler& scheduler() { return scheduler_; }
  Instant now() const { return now_; }
  /// Of the task's latest attempt.
  const order::Start& start_of(const std::string& task) const { return placed_.at(task).second; }
  Bytes budget(const std::string& task) const { return start_of(task).reservation.memory; }
  NodeId node_of(const std::string& task) const { return placed_.at(task).first; }
  const std::string& reason(const std::string& task) const { return reasons_.at(task); }

  std::string wait(Duration time = {}) {
    now_ += time;
    scheduler_.advance(now_);
    for (const TaskId task : std::exchange(scheduler_.actions().to_prepare, {})) {
      scheduler_.prepared(task, graph_.parents_stamp(task), {});
    }
    scheduler_.advance(now_);
    Actions actions = std::exchange(scheduler_.actions(), {});
    std::vector<std::string> deeds;
    for (const Attempt& attempt : actions.settled) {
      const char* fate = attempt.disposition == Disposition::done      ? "done "
                         : attempt.disposition == Disposition::requeue ? "again "
                                                                       : "failed ";
      deeds.push_back(fate + name(attempt.id.task));
      reasons_[name(attempt.id.task)] = attempt.ended.reason;
    }
    for (const TaskId task : actions.blocked) deeds.push_back("blocked " + name(task));
    for (const auto& [node, why] : actions.drained_nodes)
      deeds.push_back("set aside " + std::to_string(index_of(node)));
    for (const auto& [node, order] : actions.orders) deeds.push_back(obey(node, order));
    return join(deeds, ", ");
  }

  std::string hear(NodeId node, protocol::Report report) {
    tell(node, std::move(report));
    return wait();
  }

  /// The task's processes end. Its node has yet to confirm that.
  std::string exit(const std::string& task, report::Ended ended = {.ending = protocol::Ending::done}) {
    tell_ended(task, std::move(ended));
    return wait();
  }
  std::string confirm(NodeId node) { return hear(node, report::Confirmed{ended_[index_of(node)]}); }
  /// exit() and confirm() at once.
  std::string end(const std::string& task, report::Ended ended = {.ending = protocol::Ending::done}) {
    tell_ended(task, std::move(ended));
    return confirm(node_of(task));
  }

 private:
  static graph::TaskGraph introduced(const workflow::Workflow& workflow) {
    graph::TaskGraph graph(workflow);
    graph.introduce_all();
    return graph;
  }

  static SchedulerSettings settings_for(const std::vector<Resources>& nodes) {
    SchedulerSettings settings;
    for (const Resources& size : nodes) settings.nodes.push_back(simulate::node_of("node", size, gib(16)));
    return settings;
  }

  std::string name(TaskId task) const { return graph_.catalog().name(task); }
  void tell(NodeId node, protocol::Report report) { scheduler_.handle(node, std::move(report), now_); }

  void tell_ended(const std::string& task, report::Ended ended) {
    ended.slot = start_of(task).slot;
    ended.attempt = start_of(task).attempt;
    if (ended.elapsed == Duration{}) ended.elapsed = std::chrono::seconds{1};
    ++ended_[index_of(node_of(task))];
    tell(node_of(task), std::move(ended));
  }

  std::string obey(NodeId node, const protocol::Order& order) {
    if (const auto* start = std::get_if<order::Start>(&order)) {
      placed_[name(start->attempt.task)] = {node, *start};
      in_slot_[start->slot] = name(start->attempt.task);
      tell(node, report::Began{start->slot, start->attempt});
      return "start " + name(start->attempt.task);
    }
    if (const auto* stop = std::get_if<order::Stop>(&order)) return "stop " + in_slot_.at(stop->slot);
    if (const auto* retire = std::get_if<order::Retire>(&order)) return "retire " + in_slot_.at(retire->slot);
    return "revoke " + in_slot_.at(std::get<order::Revoke>(order).slot);
  }

  workflow::Workflow workflow_;
  graph::TaskGraph graph_;
  UsageEstimator model_;
  Scheduler scheduler_;
  Instant now_;
  std::vector<std::uint64_t> ended_;
  std::map<std::string, std::pair<NodeId, order::Start>> placed_;
  std::map<SlotId, std::string> in_slot_;
  std::map<std::string, std::string> reasons_;
};

}  // namespace packrun::scheduler
