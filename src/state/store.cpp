#include "packrun/state/store.h"

#include "checkpoint.h"
#include "damage.h"
#include "fold.h"
#include "temporary.h"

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
  AttemptsInMemory attempts(history.attempts);
  read_checkpoint(disk, history, attempts);
  fold_journals(disk, history, attempts);
  return history;
}

void update_history(Disk& disk, History& history) {
  AttemptsInMemory attempts(history.attempts);
  fold_journals(disk, history, attempts);
}

void fold_checkpoint(Disk& disk) {
  History history;
  const auto attempts = attempts_on_disk(disk.full_path(temporary_name()));
  const Checkpoint found = read_checkpoint(disk, history, *attempts);
  const bool gained = fold_journals(disk, history, *attempts);
  remove_stale_temporaries(disk);
  if (!gained && found != Checkpoint::damaged) return;
  write_checkpoint(disk, history, *attempts, found);
  // Nobody will come upon this damage again, since the new checkpoint is past it.
  log_damage(history.damage);
}

}  // namespace packrun
