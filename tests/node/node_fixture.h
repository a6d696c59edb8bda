#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "packrun/node/node_agent.h"
#include "support/temp_dir.h"

/// The ids of `count` CPUs, from `first`.
std::vector<int> cpu_range(int first, int count);

/// A node with two CPUs and this much memory, as with `--node-memory`.
packrun::node::Capacity capacity_with(packrun::Bytes memory);

/// A real NodeAgent with real keepers. The test plays the master.
class NodeFixture {
 public:
  explicit NodeFixture(packrun::node::Capacity capacity = capacity_with(packrun::gib(4)));

  /// Adds a step, named `a`, `b` and so on. Steps come before the first start().
  packrun::protocol::StepCommand& step(std::string run);
  /// Sends Prepare and waits for the answer. start() does so if the test has not.
  packrun::report::Ready prepare();

  /// An attempt at a new task, in a new slot. Its item is `$item`.
  packrun::order::Start task(std::size_t step = 0, const std::string& item = "x");
  /// An attempt at a new task, queued behind `first`.
  packrun::order::Start behind(const packrun::order::Start& first, const std::string& item);
  /// The next attempt at the same task, in a new slot.
  packrun::order::Start again(packrun::order::Start start);
  void start(const packrun::order::Start& start);
  packrun::report::Ended end_of(const packrun::order::Start& start);
  packrun::report::Ended run(const packrun::order::Start& start);
  packrun::report::Ended run() { return run(task()); }
  void await_return(const packrun::order::Start& start);
  void finish();

  /// Polls the node, renewing its lease if `renews`, until the condition holds.
  void until(const std::function<bool()>& condition);
  /// The first line of a file that a task writes.
  std::string await_line(const std::string& file);
  std::string read(const std::string& file) const;
  bool exists(const std::string& file) const;
  std::string log_of(const packrun::order::Start& start) const;

  template <class Kind>
  std::vector<Kind> all() const {
    std::vector<Kind> found;
    for (const auto& report : reports) {
      if (const auto* one = std::get_if<Kind>(&report)) found.push_back(*one);
    }
    return found;
  }
  template <class Kind>
  Kind await() {
    until([&] { return !all<Kind>().empty(); });
    return all<Kind>().back();
  }

  TempDir folder;
  packrun::order::Prepare plan;
  bool renews = true;
  std::vector<packrun::protocol::Report> reports;
  packrun::node::ForkServer fork_server;
  packrun::node::NodeAgent node;

 private:
  bool prepared_ = false;
  std::uint32_t count_ = 0;
};

/// Shell lines that start a child and a daemon that ignores SIGTERM. They write the pids to the files `child`
/// and `hidden`, and then the pid of the keeper to `keeper`.
constexpr const char* kSpawnDescendants = R"sh(
  (setsid bash -c 'trap "" TERM; echo $$ > hidden; exec sleep 600' &)
  sleep 600 & echo $! > child
  until [ -s hidden ]; do sleep 0.01; done
  echo $PPID > keeper
)sh";

/// Whether the process exists and is not a zombie.
bool process_runs(const std::string& pid);

/// Sets a variable of this process until the end of the scope.
class ScopedVariable {
 public:
  ScopedVariable(std::string name, const std::string& value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  std::string name_;
  std::optional<std::string> old_;
};

/// The path of the stand-in for NVML, which tests/support/stand_in/nvml.cpp describes.
std::string stand_in_nvml();
