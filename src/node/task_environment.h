#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "node/protocol.h"
#include "packrun/base/owned.h"

namespace packrun::node {

/// Marks every process of a run, so that a later run can find those that are left.
constexpr const char* kRunVariable = "PACKRUN_RUN";
/// The run's job. A job that a task submits inherits both marks, but has an id of its own.
constexpr const char* kJobVariable = "PACKRUN_JOB";

/// The id of the batch job that a process is in, or nothing.
std::string job_of(const Resolver& variable);

/// What tasks inherit of a rank's environment: nothing that ties a process to the rank's MPI world or
/// job step, and nothing of a task that this run is itself a part of.
Environment inherited_environment(Environment environment);

/// Whether packrun sets this variable for each task.
bool is_task_variable(std::string_view name);

/// An environment as execve takes it. Setting a few values costs the same however many others there are.
class EnvironmentBlock {
 public:
  explicit EnvironmentBlock(const Environment& base);
  EnvironmentBlock(const EnvironmentBlock&) = delete;
  EnvironmentBlock& operator=(const EnvironmentBlock&) = delete;

  /// The base with `values` over it. Valid until the next call.
  char* const* with(const Variables& values);

 private:
  std::vector<std::string> base_;
  std::unordered_map<std::string_view, std::size_t> positions_;
  std::vector<std::string> own_;
  std::vector<char*> pointers_;
};

/// The variables of one step's tasks, over the environment that `setup` left.
class TaskVariables {
 public:
  explicit TaskVariables(const Assign& assignment) : assignment_(assignment) {}

  /// Starts on a task. Returns the names that its step's `env` needs and that are not set.
  std::vector<std::string> begin(const order::Start& start, const std::string& scratch);
  std::optional<std::string> find(std::string_view name) const;
  Resolver resolver() const;

  /// For the task's process.
  Variables for_process() const;
  /// For a persistent process: nothing that belongs to one task.
  Variables for_server() const;
  /// The task, as one line of JSON.
  std::string as_request() const;

 private:
  void reserve(const protocol::Reservation& reservation);
  std::optional<std::string> find(std::string_view name, const Variables& own) const;
  std::vector<std::string> add_step_values(Variables& own) const;
  Variables complete(const Variables& own) const;

  const Assign& assignment_;
  std::optional<protocol::Reservation> reservation_;
  Variables resources_;  // What the slot has.
  Variables defaults_;   // What follows from that for libraries.
  Variables own_;
  Fd hosts_;  // The slot's own PBS_NODEFILE.
};

}  // namespace packrun::node
