#include "packrun/submit/submitter.h"

#include <thread>

#include "campaign.h"
#include "packrun/base/error.h"
#include "packrun/submit/submitted_jobs.h"
#include "support/catch.h"
#include "support/fake_commands.h"

namespace packrun::submit {
namespace {

/// A state folder with a submission, and a Slurm whose queue is a file.
struct Office {
  FakeCommands slurm;
  std::string state = slurm.folder() / "w.packrun";
  Submitter clerk = another_clerk();

  Office() {
    define_sbatch("echo $id");
    slurm.define("squeue", "/bin/cat \"$here/queue\"");
    slurm.define("scancel", "");
    slurm.folder().write("queue", "");
    Submission fresh = Campaign{}.submission;
    fresh.scheduler = "slurm";
    fresh.shapes[0].script = clerk.store("#!/bin/bash\nexec packrun run w.toml\n");
    REQUIRE(clerk.open(fresh));
  }

  Submitter another_clerk() const { return {state, latest_submission_log(state), slurm.environment()}; }

  /// It queues the job, and then does `answer`.
  void define_sbatch(const std::string& answer) const {
    slurm.define("sbatch", R"sh(for script; do :; done; id=$((100 + $(/usr/bin/wc -l <"$here/queue")))
                                echo "$id|PENDING|Priority|$script" >>"$here/queue"; )sh" +
                               answer);
  }

  Submitter::Sent submit(int ahead = 0) {
    clerk.update([&](Submission& submission) {
      submission.shapes[0].queue_ahead = ahead;
      chains::queue_ahead(submission, chains::start(submission, 0, Submitter::stamp()), Submitter::stamp());
    });
    return clerk.send(false);
  }
};

TEST_CASE("what one clerk submits, any reader sees") {
  Office office;
  CHECK(office.submit(1).accepted == Numbers{0, 1});
  CHECK(contains(office.slurm.calls(), "--dependency=afterany:100 "));
  CHECK(office.clerk.script_for(1).ends_with("w.toml --submission " + office.clerk.submission().id + ".1\n"));
  CHECK(office.another_clerk().submission() == office.clerk.submission());

  const auto jobs = submitted_jobs(office.state, office.slurm.environment()).jobs;
  REQUIRE(jobs.size() == 2);
  CHECK((jobs[0].id == "100" && !jobs[0].successor && jobs[0].state == batch::QueueState::queued &&
         jobs[0].reason == "Priority"));
  CHECK(jobs[1].successor);

  office.slurm.define("squeue", "exit 1");
  CHECK(submitted_jobs(office.state, office.slurm.environment()).jobs.at(0).state ==
        batch::QueueState::unknown);
}

TEST_CASE("a job that sbatch queued before it reported failure is adopted") {
  Office office;
  office.define_sbatch("echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1");
  CHECK_FALSE(office.submit().refusal);
  CHECK(office.clerk.submission().tickets[0].id == "100");
}

TEST_CASE("if the queue cannot be asked either, that job does nothing when it starts") {
  Office office;
  office.define_sbatch("echo 'Socket timed out' >&2; exit 1");
  office.slurm.define("squeue", "exit 1");
  CHECK(office.submit(3).refusal.value_or(Submitter::Refusal{}).message == "Socket timed out");
  Submission submission = office.clerk.submission();
  CHECK(chain_heads(submission).empty());
  CHECK(chains::admit(submission, {.ticket = 0, .id = "100", .run = "100"}) == "it is no longer needed");
}

TEST_CASE("successors are cancelled before the jobs that they wait for, and again after a failure") {
  Office office;
  office.submit(2);
  office.clerk.update([](Submission& submission) { chains::close(submission, "over"); });
  office.slurm.define("scancel", "echo down >&2; exit 1");
  CHECK(office.clerk.recall() == "down");
  office.slurm.define("scancel", "");
  CHECK(office.clerk.recall().empty());
  CHECK(office.clerk.recall().empty());
  CHECK(office.slurm.calls().ends_with(".sh\nscancel 102 101 100\nscancel 102 101 100\n"));
}

TEST_CASE("clerks that race never both take the same decision") {
  const Office office;
  constexpr std::size_t kLimit = 12;
  {
    std::vector<std::thread> threads;
    threads.reserve(4);
    for (int i = 0; i < 4; ++i) {
      threads.emplace_back([&] {
        Submitter clerk = office.another_clerk();
        for (std::size_t round = 0; round < kLimit / 2; ++round) {
          clerk.update([&](Submission& submission) {
            if (submission.tickets.size() >= kLimit) return;
            submission.notes.push_back(std::to_string(chains::start(submission, 0, Submitter::stamp())));
          });
        }
      });
    }
    for (auto& thread : threads) thread.join();
  }
  const Submission submission = office.another_clerk().submission();
  REQUIRE(submission.notes.size() == kLimit);
  for (std::size_t i = 0; i < kLimit; ++i) CHECK(submission.notes[i] == std::to_string(i));
}

TEST_CASE("of two that open a submission at once, one wins and the other sees its work") {
  const Office office;
  Submitter first = office.another_clerk();
  Submitter second = office.another_clerk();
  CHECK(first.open({.scheduler = "slurm"}));
  CHECK_FALSE(second.open({.scheduler = "pbs"}));
  CHECK(second.submission() == first.submission());
  CHECK(latest_submission_log(office.state).number() == 2);
}

TEST_CASE("a damaged entry is passed over, and one of a newer format is refused") {
  Office office;
  office.clerk.update([](Submission& submission) { submission.notes.emplace_back("lost"); });
  office.clerk.update([](Submission& submission) { submission.notes.emplace_back("kept"); });
  office.slurm.folder().write("w.packrun/jobs/1/2.json", R"({"format": 1, "tick)");
  CHECK(latest_submission_log(office.state).submission().notes == Notes{"kept"});
  office.slurm.folder().write("w.packrun/jobs/1/4.json", R"({"format": 2})");
  CHECK_THROWS_AS(latest_submission_log(office.state), UserError);
}

}  // namespace
}  // namespace packrun::submit
