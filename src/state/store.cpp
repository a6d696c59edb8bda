#include "packrun/state/store.h"

#include "fold.h"

namespace packrun {

std::string default_state_folder(const std::string& workflow_file) {
  const std::size_t name = workflow_file.rfind('/') + 1;
  const std::size_t dot = workflow_file.rfind('.');
  const bool has_extension = dot != std::string::npos && dot > name;
  const bool would_collide = workflow_file.ends_with(".packrun");
  return (has_extension && !would_collide ? workflow_file.substr(0, dot) : workflow_file) + ".packrun";
}

History load_history(Disk& disk) {
  History history;
  update_history(disk, history);
  return history;
}

void update_history(Disk& disk, History& history) {
  AttemptsInMemory attempts(history.attempts);
  fold_journals(disk, history, attempts);
}

}  // namespace packrun
