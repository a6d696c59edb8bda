#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "packrun/node/capacity.h"
#include "packrun/protocol/messages.h"
#include "runtime/mpi/mpi_transport.h"

// What ranks say to each other. They form a tree: the master, each node's working rank, its sleepers.
namespace packrun::runtime::wire {

/// From every rank to the master, first of all.
struct Hello {
  node::RankView view;
  std::string slurm_name;  ///< SLURMD_NODENAME
  PACKRUN_FIELDS(view, slurm_name)
};

/// The answer to a node's first rank.
struct Work {
  std::optional<Grant> grant;
  std::vector<node::RankView> views;
  std::vector<Rank> sleepers;
  std::string name;  ///< In place of the node's own, if not empty.
  PACKRUN_FIELDS(grant, views, sleepers, name)
};

/// The answer to its other ranks.
struct Sleep {
  Rank worker{};
  PACKRUN_FIELDS(worker)
};

/// The answer to Work.
struct Joined {
  protocol::NodeInfo info;
  std::string problem;  ///< Why the node cannot join.
  std::string fix;
  PACKRUN_FIELDS(info, problem, fix)
};

struct Orders {
  std::vector<protocol::Order> orders;
  PACKRUN_FIELDS(orders)
};

struct Reports {
  std::vector<protocol::Report> reports;
  PACKRUN_FIELDS(reports)
};

/// From a sleeper to its working rank.
struct Signal {
  std::int32_t number = 0;
  PACKRUN_FIELDS(number)
};

/// Down the tree, when nothing else has been said for a while.
struct Beat {
  PACKRUN_NO_FIELDS
};

/// The end is a barrier that gives up on dead ranks: Exit goes down, Leaving up, and Release down.
struct Exit {
  PACKRUN_NO_FIELDS
};
struct Leaving {
  bool whole = false;  ///< All ranks beneath the sender answered.
  PACKRUN_FIELDS(whole)
};
struct Release {
  bool whole = false;  ///< All ranks answered.
  PACKRUN_FIELDS(whole)
};

using Message =
    std::variant<Hello, Work, Sleep, Joined, Orders, Reports, Signal, Beat, Exit, Leaving, Release>;

}  // namespace packrun::runtime::wire
