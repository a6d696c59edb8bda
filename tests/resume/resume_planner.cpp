#include "packrun/resume/resume_planner.h"

#include "packrun/store/journal.h"
#include "packrun/store/state_folder.h"
#include "support/catch.h"
#include "support/memory_disk.h"
#include "support/workflow_text.h"

namespace packrun::resume {
namespace {

constexpr const char* kChain = "[steps.a]\n[steps.b]\nafter = 'a'\n";

/// The history of one run in which both tasks of the chain were done.
store::History finished_chain() {
  const workflow::Workflow workflow = workflow_from(kChain);
  store::MemoryFileSystem files;
  const auto disk = files.mount();
  store::JournalWriter journal(*disk, RunId{1});
  journal.append(record::RunStarted{
      .run = RunId{1}, .generation = 2, .steps = step_records(graph::TaskCatalog(workflow))});
  for (const std::uint32_t step : {0U, 1U}) {
    const Hash parents = step == 0 ? 0 : graph::result_stamp("a", "", 3, 1);
    journal.append(record::Ended{
        .start = {.generation = 3, .step = step, .number = 1, .fingerprint = {.parents = parents}},
        .ending = protocol::Ending::done,
        .state = store::TaskState::done});
  }
  journal.close();
  store::History history;
  store::replay_journals(*disk, history);
  return history;
}

std::vector<RerunCause> causes(const std::string& text, const Selection& selection = {}) {
  std::vector<RerunCause> found;
  for (const RerunGroup& group : dry_run(workflow_from(text), finished_chain(), selection).reruns)
    found.push_back(group.cause);
  return found;
}

TEST_CASE("an edit runs its task again, and the dependent if that gives a new result") {
  const std::string edited = "[steps.a]\nsetup = 'module load x'\n[steps.b]\nafter = 'a'\n";
  CHECK(causes(kChain).empty());
  CHECK(causes(edited) == std::vector{RerunCause::definition, RerunCause::parents});
  CHECK(causes(edited, {.keep = {"a"}}).empty());
  CHECK(causes(kChain, {.rerun = {"b"}}) == std::vector{RerunCause::forced});
}

}  // namespace
}  // namespace packrun::resume
