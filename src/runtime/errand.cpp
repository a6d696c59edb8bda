#include "packrun/runtime/errand.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "packrun/base/files.h"
#include "packrun/base/log.h"
#include "packrun/base/overloaded.h"
#include "packrun/base/text.h"

namespace packrun::runtime {
namespace {

using namespace std::chrono_literals;

constexpr Duration kErrandLease = 30s;

/// Stands in for a state folder, so it must be on a file system that the nodes share.
class SharedScratch {
 public:
  explicit SharedScratch(const std::string& folder) {
    for (const auto& parent : {folder, lookup(current_environment(), "HOME").value_or(folder)}) {
      path_ = resolve_path(parent, ".packrun-nodes-XXXXXX");
      if (::mkdtemp(path_.data()) != nullptr) return;
    }
    throw UserError(fmt::format("cannot make a folder for the command's output in '{}': {}",
                                printable(folder), describe_errno(errno)),
                    "change to a folder that you can write to and that the nodes share");
  }
  SharedScratch(const SharedScratch&) = delete;
  SharedScratch& operator=(const SharedScratch&) = delete;
  ~SharedScratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

class ErrandRun {
 public:
  ErrandRun(World& world, const NodeCommand& errand) : world_(world), scratch_(errand.folder) {
    std::vector<std::string> quoted(errand.words.size());
    std::transform(errand.words.begin(), errand.words.end(), quoted.begin(), shell_quote);
    std::random_device random;
    const order::Prepare prepare{.run = RunId{std::uniform_int_distribution<std::uint64_t>()(random)},
                                 .folder = errand.folder,
                                 .state_folder = scratch_.path(),
                                 .setup = errand.setup,
                                 .env = errand.env,
                                 .steps = {{.name = kStep, .run = join(quoted, " ")}},
                                 .lease = kErrandLease};
    for (const protocol::NodeInfo& info : world.nodes()) {
      awaited_.emplace(id_at<NodeId>(answers_.size()), monotonic_now());
      world.send(id_at<NodeId>(answers_.size()), prepare);
      answers_.push_back({.node = info.name});
    }
  }

  std::vector<view::NodeAnswer> wait() {
    for (Instant renewed = monotonic_now(); !awaited_.empty();) {
      for (const auto& [node, report] : world_.receive(1s)) {
        if (awaited_.contains(node)) hear(node, report);
      }
      if (monotonic_now() - renewed < 1s) continue;
      renewed = monotonic_now();
      std::erase_if(awaited_, [this](const auto& entry) { return !renew(entry.first, entry.second); });
    }
    return answers_;
  }

 private:
  static constexpr const char* kStep = "nodes";

  /// False if the node is lost.
  bool renew(NodeId node, Instant heard) {
    if (monotonic_now() - heard < 2 * kErrandLease) {
      world_.send(node, order::Renew{});
      return true;
    }
    answers_[index_of(node)].problem = "the node fell silent";
    world_.abandon(node);
    return false;
  }

  void hear(NodeId node, const protocol::Report& report) {
    awaited_[node] = monotonic_now();
    std::visit(Overloaded{[&](const report::Ready& ready) {
                            if (ready.error.empty()) return start(node);
                            finish(node, ready.error);
                          },
                          [&](const report::Returned&) { finish(node, "the node could not start it"); },
                          [&](const report::Ended& ended) { collect(node, ended); },
                          [&](const report::Signalled&) {
                            for (const auto& entry : awaited_) finish(entry.first, "stopped by a signal");
                          },
                          [&](const report::Notice& notice) { log::info(notice.text); },
                          [&](const report::Finished&) { awaited_.erase(node); }, [](const auto&) {}},
               report);
  }

  void start(NodeId node) {
    const protocol::NodeInfo& info = world_.nodes()[index_of(node)];
    // A budget of all the memory would be refused as soon as anything else used a byte above the reserve.
    protocol::Reservation share{.cpus = info.cpus, .memory = info.memory / 2};
    share.devices.resize(info.devices.size());
    std::iota(share.devices.begin(), share.devices.end(), 0U);
    world_.send(node, order::Start{.slot = id_at<SlotId>(index_of(node)),
                                   .reservation = share,
                                   .attempt = {{.index = static_cast<std::uint32_t>(node)}, 1},
                                   .item = info.name});
  }

  void collect(NodeId node, const report::Ended& ended) {
    view::NodeAnswer& answer = answers_[index_of(node)];
    std::string problem = ended.reason;
    if (ended.exit_code >= 0) answer.exit_code = ended.exit_code;
    if (ended.log.kind != protocol::LogLocation::Kind::silent) {
      const auto output = read_file(resolve_path(scratch_.path(), protocol::log_path(kStep, answer.node)));
      answer.output = output.value_or("");
      if (!output)
        problem = fmt::format("its output is lost, since the nodes do not share '{}'", scratch_.path());
    }
    finish(node, problem);
  }

  /// The first word on a node stands.
  void finish(NodeId node, const std::string& problem) {
    if (!finishing_.insert(node).second) return;
    answers_[index_of(node)].problem = problem;
    world_.send(node, order::Finish{});
  }

  World& world_;
  SharedScratch scratch_;
  std::vector<view::NodeAnswer> answers_;
  std::map<NodeId, Instant> awaited_;  // With when each was last heard.
  std::set<NodeId> finishing_;
};

}  // namespace

std::vector<view::NodeAnswer> run_on_each_node(World& world, const NodeCommand& errand) {
  return ErrandRun(world, errand).wait();
}

}  // namespace packrun::runtime
