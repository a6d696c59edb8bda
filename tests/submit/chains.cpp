#include "campaign.h"
#include "support/catch.h"

namespace packrun::submit {
namespace {

constexpr chains::Outcome kIdle{JobProgress::none};

TEST_CASE("a job queues one successor as it starts, so the chain survives SIGKILL") {
  Campaign campaign;
  campaign.submit();
  CHECK_FALSE(campaign.begin(0));
  CHECK(campaign.open() == Numbers{0, 1});
  CHECK(chain_heads(campaign.submission) == Numbers{0});

  // Job 0 vanishes without a word.
  campaign.see({{"101", batch::QueueState::queued}});
  CHECK_FALSE(campaign.begin(1));
  CHECK(campaign.open() == Numbers{1, 2});
  CHECK(campaign.submission.notes.empty());
}

TEST_CASE("a job that the scheduler starts again keeps its one successor") {
  Campaign campaign;
  campaign.submit();
  campaign.begin(0);
  CHECK_FALSE(chains::stop_early(campaign.submission, 0, {}));
  campaign.see({{"100", batch::QueueState::queued}, {"101", batch::QueueState::queued}});
  CHECK_FALSE(campaign.begin(0));
  CHECK(campaign.open() == Numbers{0, 1});
}

TEST_CASE("a chain ends when the work is done") {
  Campaign campaign;
  campaign.submit();
  campaign.begin(0);
  chains::close(campaign.submission, "the work is done");
  CHECK(campaign.open().empty());
  CHECK(campaign.begin(1) == "the work is done");
  CHECK(campaign.open().empty());
}

TEST_CASE("a chain ends after two jobs in a row with no progress") {
  Campaign campaign;
  campaign.submit();
  campaign.begin(0);
  CHECK_FALSE(campaign.begin(1, kIdle));
  CHECK_FALSE(campaign.begin(2));
  CHECK_FALSE(campaign.begin(3, kIdle));
  REQUIRE(chains::on_last_chance(campaign.submission, 3));

  SECTION("as the second stops") {
    CHECK(chains::stop_early(campaign.submission, 3, kIdle) == "jobs 102 and 103 made no progress");
    campaign.see({});
  }
  SECTION("or, if that was killed, as the next starts") {
    CHECK(campaign.begin(4, kIdle) == "jobs 102 and 103 made no progress");
  }
  CHECK(campaign.open().empty());
  CHECK(campaign.submission.notes == Notes{"jobs 102 and 103 made no progress"});
  CHECK(campaign.shape().most == 0);
}

TEST_CASE("preemption does not end a chain, however often it comes before any progress") {
  Campaign campaign;
  campaign.submit();
  campaign.begin(0);
  for (JobNumber ticket = 1; ticket < 6; ++ticket)
    CHECK_FALSE(campaign.begin(ticket, {JobProgress::none, batch::JobEnd::preempted}));
}

TEST_CASE("a chain ends at max_resubmits") {
  Campaign campaign;
  campaign.shape().max_resubmits = 2;
  campaign.submit();
  for (JobNumber ticket = 0; ticket < 3; ++ticket) CHECK_FALSE(campaign.begin(ticket));
  CHECK(campaign.submission.tickets.size() == 3);
  CHECK(chains::stop_early(campaign.submission, 2, {}) ==
        "job 102 was the last that max_resubmits = 2 allows");
}

TEST_CASE("a chain ends when the user cancelled the job before") {
  Campaign campaign;
  campaign.submit();
  campaign.begin(0);
  SECTION("as the scheduler tells the next") {
    CHECK(campaign.begin(1, {JobProgress::some, batch::JobEnd::cancelled}) == "job 100 was cancelled");
  }
  SECTION("or told the job itself, before forgetting it") {
    CHECK(chains::stop_early(campaign.submission, 0, {.end = batch::JobEnd::cancelled}) ==
          "job 100 was cancelled");
    CHECK(campaign.begin(1));
    campaign.see({});
  }
  CHECK(campaign.open().empty());
  CHECK(campaign.submission.notes == Notes{"job 100 was cancelled"});
}

TEST_CASE("a successor that the user cancelled is not queued again") {
  Campaign campaign;
  campaign.submit();
  campaign.begin(0);
  campaign.see({{"100", batch::QueueState::running}});
  chains::add_successor(campaign.submission, 0, campaign.stamp);
  CHECK(chains::stop_early(campaign.submission, 0, {}) ==
        "job 101, which was to follow job 100, was cancelled");
}

TEST_CASE("a second job with the same ticket does nothing") {
  Campaign campaign;
  campaign.submit();
  CHECK(chains::admit(campaign.submission, {.ticket = 0, .id = "999", .run = "999"}) ==
        "it is a copy of job 100");
  CHECK_FALSE(
      chains::admit(campaign.submission, {.ticket = 0, .id = "100.head.example", .run = "100.head.example"}));
}

TEST_CASE("a chain that is queued ahead needs no job to submit") {
  Campaign campaign;
  campaign.shape().queue_ahead = 3;
  campaign.submit();
  for (JobNumber ticket = 0; ticket < 3; ++ticket) campaign.begin(ticket);
  CHECK(campaign.submission.tickets.size() == 4);

  chains::queue_ahead(campaign.submission, 2, campaign.stamp);
  CHECK(chains::successors(campaign.submission, 2) == Numbers{3, 4, 5});
}

TEST_CASE("jobs that PBS holds for ever behind a deleted one are withdrawn") {
  Campaign campaign;
  campaign.shape().queue_ahead = 2;
  campaign.submit();
  campaign.see({{.id = "101", .held = true}, {.id = "102", .held = true}});
  CHECK(campaign.open().empty());
  CHECK(campaign.submission.notes == Notes{"job 100 was cancelled, or ended before packrun began in it"});
}

TEST_CASE("shapes take turns in what is queued ahead, until a job finds that it may submit") {
  Campaign campaign;
  campaign.shape().queue_ahead = 3;
  campaign.submission.shapes.push_back({.name = "gpu", .steps = {1}});
  campaign.submit();
  std::vector<std::uint32_t> shapes;
  for (const JobRecord& ticket : campaign.submission.tickets) shapes.push_back(ticket.shape);
  CHECK(shapes == std::vector<std::uint32_t>{0, 1, 0, 1});

  chains::drop_stand_ins(campaign.submission, 0);
  CHECK(campaign.open() == Numbers{0, 1, 2, 3});
  campaign.begin(0);
  chains::drop_stand_ins(campaign.submission, 0);
  CHECK(campaign.open() == Numbers{0, 4});
}

TEST_CASE("the queue's answer says nothing of a job that was submitted after the question") {
  Campaign campaign;
  chains::start(campaign.submission, 0, campaign.stamp);
  const QueueView asked{.tickets = campaign.submission.tickets};
  campaign.send();
  reconcile(campaign.submission, asked);
  CHECK(campaign.open() == Numbers{0});
}

TEST_CASE("a ticket whose submitter died is found in the queue by its script, or given up") {
  Campaign campaign;
  chains::start(campaign.submission, 0, campaign.stamp);
  chains::start(campaign.submission, 0, campaign.stamp);
  reconcile(campaign.submission,
            {campaign.submission.tickets, {{.id = "77", .command = "/s/jobs/1/job-1-a.1.sh"}}, {0, 1}});
  CHECK(campaign.open() == Numbers{1});
  CHECK(campaign.submission.tickets[1].id == "77");
}

TEST_CASE("progress is a task that came to an end, or a resumable one that ran") {
  store::History history;
  history.steps.resize(2);
  history.steps[0].name = "plain";
  history.steps[1].name = "long";
  const auto job = [&](const std::string& id, std::uint32_t step, protocol::Ending ending,
                       store::TaskState state) {
    store::RunHistory run;
    run.started.owner.job = id;
    run.started.steps = {{.name = "plain"}, {.name = "long", .resumable = true}};
    history.steps[step].tasks.push_back(
        {.last = static_cast<std::uint32_t>(history.attempts.size()), .state = state});
    history.attempts.push_back(
        {.step = step, .run = static_cast<std::uint32_t>(history.runs.size()), .ending = ending});
    history.runs.push_back(run);
  };
  job("done", 0, protocol::Ending::done, store::TaskState::done);
  job("failed", 0, protocol::Ending::failed, store::TaskState::failed);
  job("retrying", 0, protocol::Ending::failed, store::TaskState::pending);
  job("interrupted", 0, protocol::Ending::interrupted, store::TaskState::pending);
  job("resumable", 1, protocol::Ending::none, store::TaskState::running);
  CHECK(chains::jobs_with_progress(history) == std::set<std::string>{"done", "failed", "resumable"});
}

}  // namespace
}  // namespace packrun::submit
