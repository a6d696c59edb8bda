#pragma once

#include <string>
#include <vector>

#include "node/executor.h"
#include "node/outputs.h"
#include "node/post.h"
#include "node/task_log.h"

namespace packrun::node {

/// Takes one step's attempts from their Start to their Outcome, in a keeper.
class Attempts {
 public:
  Attempts(Post& post, UnfinishedMarks& marks, Assign assignment);
  Attempts(const Attempts&) = delete;
  Attempts& operator=(const Attempts&) = delete;
  ~Attempts();

  void run(const order::Start& start);
  /// See Executor.
  void retire(Duration patience);
  void tend();
  /// Writes what has been printed, if that is due. Returns when it next may be.
  Instant flush_log();

 private:
  /// An attempt's places, all absolute.
  struct Paths {
    std::string scratch, folder, log, mark;
    std::vector<std::string> inputs, outputs;
    std::vector<std::string> output_names;  ///< As the workflow gives them.
  };

  /// These two return what went wrong, or nothing.
  std::string resolve(const order::Start& start, Paths& paths);
  std::string prepare(const Paths& paths, report::Ended& ended);
  Result execute(const order::Start& start, const Paths& paths);
  void judge(const order::Start& start, const Result& result, Outcome& outcome) const;
  void save_outputs(Paths& paths, Outcome& outcome);
  void complain_of_server(const std::string& complaint);

  Post& post_;
  UnfinishedMarks& marks_;
  const Assign assignment_;
  TaskVariables variables_;
  Executor executor_;
  TaskLog log_;
  std::string folder_error_;
  bool touches_files_;
};

}  // namespace packrun::node
