#include "scheduler/results/node_states.h"

namespace packrun::scheduler {

void NodeStates::update(NodeId node) {
  const Entry& entry = nodes_[index_of(node)];
  pool_.set_open(node, entry.phase == Phase::up && entry.refusal == Refusal::none && !entry.silent &&
                           !health_.is_probed(node));
}

void NodeStates::on_ready(NodeId node, const std::string& error) {
  if (nodes_[index_of(node)].phase != Phase::starting) return;
  nodes_[index_of(node)].phase = Phase::up;
  --starting_;
  if (!error.empty()) drain(node, error);
  update(node);
}

void NodeStates::on_signalled(NodeId node) {
  nodes_[index_of(node)].refusal = Refusal::signalled;
  update(node);
}

void NodeStates::set_silent(NodeId node, bool silent) {
  nodes_[index_of(node)].silent = silent;
  update(node);
}

void NodeStates::set_full(NodeId node, bool full) {
  if (!is_signalled(node)) nodes_[index_of(node)].refusal = full ? Refusal::full : Refusal::none;
  update(node);
}

void NodeStates::drain(NodeId node, std::string reason) {
  nodes_[index_of(node)].drained = true;
  pool_.exclude(node);
  actions_.drained_nodes.emplace_back(node, std::move(reason));
}

void NodeStates::lose(NodeId node) {
  if (std::exchange(nodes_[index_of(node)].phase, Phase::lost) == Phase::starting) --starting_;
  pool_.exclude(node);
}

}  // namespace packrun::scheduler
