#include "packrun/scheduler/node_health.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace packrun::scheduler {

std::optional<NodeHealth::Decision> NodeHealth::failed(NodeId node, TaskId task, bool last_try) {
  Record& record = nodes_[index_of(node)];
  ++record.failures;
  ++record.streak;
  if (record.successes > 0) ++sound_failures_;
  if (last_try) record.doubted.push_back(task);
  const auto accused = tried_for(task);
  if (!accused) return std::nullopt;
  return rule(*accused, false);
}

std::vector<NodeHealth::Decision> NodeHealth::succeeded(NodeId node, TaskId task) {
  Record& record = nodes_[index_of(node)];
  if (record.successes++ == 0) sound_failures_ += record.failures;
  ++successes_;
  std::vector<Decision> rulings;
  if (!record.trial) {
    record.streak = 0;
    if (!record.doubted.empty()) rulings.push_back(rule(node, false));
  }
  if (const auto accused = tried_for(task)) {
    rulings.push_back(rule(*accused, *accused != node && is_beyond_chance(*accused)));
  }
  return rulings;
}

bool NodeHealth::is_beyond_chance(NodeId node) const {
  const Record& record = nodes_[index_of(node)];
  const auto failures = static_cast<double>(sound_failures_ - (record.successes > 0 ? record.streak : 0));
  const double attempts = failures + static_cast<double>(successes_);
  const double rate = (failures + 1) / (attempts + 10);
  return std::pow(rate, static_cast<double>(record.streak)) * (attempts + 1) < 0.01;
}

bool NodeHealth::is_due(NodeId node) const {
  const Record& record = nodes_[index_of(node)];
  return !record.trial && record.streak >= record.patience && is_beyond_chance(node);
}

bool NodeHealth::is_trusted(NodeId node) const {
  const Record& record = nodes_[index_of(node)];
  return !record.trial && record.failures <= record.successes;
}

void NodeHealth::open_trial(NodeId node, TaskId task) {
  Record& record = nodes_[index_of(node)];
  if (!record.doubted.empty() && record.doubted.back() == task) record.doubted.pop_back();
  record.trial = task;
  trials_.push_back(node);
}

std::vector<NodeHealth::Decision> NodeHealth::dismiss() {
  std::vector<Decision> rulings;
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    if (nodes_[i].trial || !nodes_[i].doubted.empty()) rulings.push_back(rule(id_at<NodeId>(i), false));
  }
  return rulings;
}

std::optional<NodeId> NodeHealth::tried_for(TaskId task) const {
  const auto found = std::find_if(trials_.begin(), trials_.end(),
                                  [&](NodeId node) { return nodes_[index_of(node)].trial == task; });
  if (found == trials_.end()) return std::nullopt;
  return *found;
}

NodeHealth::Decision NodeHealth::rule(NodeId node, bool guilty) {
  Record& record = nodes_[index_of(node)];
  if (record.trial) {
    record.trial.reset();
    record.patience *= 2;
    std::erase(trials_, node);
  }
  if (guilty && record.successes > 0) sound_failures_ -= record.streak;
  record.streak = 0;
  return {node, guilty, std::exchange(record.doubted, {})};
}

}  // namespace packrun::scheduler
