#include "runtime/roster.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "packrun/base/text.h"
#include "runtime/stop_signals.h"

namespace packrun::runtime {
namespace {

using namespace std::chrono_literals;

/// One message of a kind from each of `awaited`. Nothing if a stop signal came first.
template <class Kind>
std::optional<std::map<Rank, Kind>> hear_from(Peers* peers, std::set<Rank> awaited) {
  constexpr Duration kPatience = 2min;
  std::map<Rank, Kind> heard;
  for (Instant deadline = monotonic_now() + kPatience; !awaited.empty();) {
    doorbell::wait(peers->pause());
    if (!take_stop_signals().empty()) return std::nullopt;
    for (auto& [from, message] : peers->receive()) {
      if (auto* answer = std::get_if<Kind>(&message); answer != nullptr && awaited.erase(from) > 0) {
        heard.emplace(from, std::move(*answer));
        deadline = monotonic_now() + kPatience;
      }
    }
    if (monotonic_now() > deadline) {
      throw UserError(fmt::format("MPI started, but {} sent nothing in {}; the first is rank {}",
                                  count_of(std::ssize(awaited), "rank"), to_string(kPatience),
                                  static_cast<int>(*awaited.begin())),
                      "set `interface` in [job] to a network that all nodes share");
    }
  }
  return heard;
}

/// Slurm's name for a node need not be its host name. But MPICH's mpiexec gives every rank the batch
/// node's SLURMD_NODENAME, so that counts only where no other host has the grant.
void match_grants(std::vector<NodeRanks>& nodes, const std::vector<wire::Hello>& hellos,
                  const batch::Allocation& allocation) {
  std::map<std::string, std::string> host_of_grant;
  for (const bool by_host : {true, false}) {
    for (auto& [worker, work] : nodes) {
      const wire::Hello& hello = hellos[index_of(worker)];
      const std::string& name = by_host ? hello.view.host : hello.slurm_name;
      const Grant* grant = work.grant || name.empty() ? nullptr : batch::find_grant(allocation, name);
      if (grant != nullptr &&
          host_of_grant.emplace(grant->node, hello.view.host).first->second == hello.view.host) {
        work.grant = *grant;
      }
    }
  }
  if (nodes.size() == 1 && allocation.nodes.size() == 1) nodes.front().work.grant = allocation.nodes.front();
}

}  // namespace

wire::Hello own_hello(const Environment& environment) {
  return {node::own_rank_view(environment), lookup(environment, "SLURMD_NODENAME").value_or("")};
}

std::vector<NodeRanks> group_ranks(const std::vector<wire::Hello>& hellos,
                                   const std::optional<batch::Allocation>& allocation, bool ranks_as_nodes) {
  std::vector<NodeRanks> nodes;
  std::map<std::string, std::size_t> by_name;
  for (std::size_t rank = 0; rank < hellos.size(); ++rank) {
    const node::RankView& view = hellos[rank].view;
    const std::string name = ranks_as_nodes ? fmt::format("{}.{}", view.host, rank) : view.host;
    const auto [place, is_new] = by_name.emplace(name, nodes.size());
    if (is_new) {
      nodes.push_back({id_at<Rank>(rank), {.name = ranks_as_nodes ? name : ""}});
    } else {
      nodes[place->second].work.sleepers.push_back(id_at<Rank>(rank));
    }
    nodes[place->second].work.views.push_back(view);
  }
  if (allocation) match_grants(nodes, hellos, *allocation);
  return nodes;
}

node::Capacity capacity_for(const wire::Work& work, const node::StatedCapacity& stated) {
  node::Capacity capacity =
      node::detect_capacity({.grant = work.grant, .stated = stated, .ranks = work.views});
  if (!work.name.empty()) capacity.info.name = work.name;
  return capacity;
}

std::optional<Roster> call_roll(Peers* peers, std::optional<batch::Allocation> allocation,
                                const node::StatedCapacity& stated, const Environment& environment) {
  std::set<Rank> others;
  for (int rank = 1; peers != nullptr && rank < peers->size(); ++rank) others.insert(Rank{rank});
  auto heard = hear_from<wire::Hello>(peers, others);
  if (!heard) return std::nullopt;
  std::vector<wire::Hello> hellos{own_hello(environment)};
  for (auto& entry : *heard) hellos.push_back(std::move(entry.second));

  const auto nodes = group_ranks(hellos, allocation, lookup(environment, "PACKRUN_RANKS_AS_NODES") == "1");
  for (const auto& [worker, work] : nodes) {
    if (worker != kMasterRank) peers->send(worker, work);
    for (const Rank sleeper : work.sleepers) {
      peers->send(sleeper, wire::Sleep{worker});
      if (worker != kMasterRank) peers->hand_over(sleeper);
      others.erase(sleeper);
    }
  }

  Roster roster{.allocation = std::move(allocation), .own = capacity_for(nodes.front().work, stated)};
  roster.nodes = {roster.own.info};
  roster.ranks = {kMasterRank};
  auto joined = hear_from<wire::Joined>(peers, others);
  if (!joined) return std::nullopt;
  for (auto& [rank, answer] : *joined) {
    if (!answer.problem.empty()) {
      throw UserError(fmt::format("on {}: {}", hellos[index_of(rank)].view.host, answer.problem), answer.fix);
    }
    roster.nodes.push_back(std::move(answer.info));
    roster.ranks.push_back(rank);
  }
  return roster;
}

}  // namespace packrun::runtime
