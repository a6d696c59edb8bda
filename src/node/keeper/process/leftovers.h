#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "packrun/base/units.h"

// The processes that are still there when a task's command has exited.
namespace packrun::node {

struct OutputWriters {
  std::string output;          ///< One of the files that are being written.
  std::vector<pid_t> holders;  ///< They have a declared output, or a file in one, open or mapped for writing.
  std::vector<pid_t> all;      ///< Those, their descendants, and all that feed any of them through pipes.
};

/// `outputs` are absolute.
OutputWriters find_writers(const std::vector<pid_t>& processes, const std::vector<std::string>& outputs);

/// Tells writers that are at work from those that only wait or poll.
class WriterProgress {
 public:
  explicit WriterProgress(Instant now) : progressed_at_(now) {}

  /// How long it has been since the outputs changed, or the writers used a second of CPU or passed much data
  /// on.
  Duration stalled_for(const OutputWriters& writers, const std::vector<std::string>& outputs, Instant now);

 private:
  Instant progressed_at_;
  std::uint64_t outputs_status_ = 0;
  Duration cpu_time_{};
  Bytes written_;
};

/// Whether the process has this pipe as its standard input.
bool reads_from(pid_t pid, int pipe);

/// `2 processes (gzip, sleep)`, or an empty string if none of them is alive.
std::string describe_processes(const std::vector<pid_t>& processes);

}  // namespace packrun::node
