#include "runtime/report_batch.h"
#include "runtime/roster.h"
#include "runtime/stop_signals.h"
#include "runtime/ticket.h"
#include "support/catch.h"

namespace packrun::runtime {
namespace {

wire::Hello hello_from(const std::string& host, const std::string& slurm_name = "") {
  return {{.host = host}, slurm_name};
}

TEST_CASE("each host's first rank works, and the others sleep under it") {
  const auto nodes = group_ranks(
      {hello_from("b"), hello_from("a"), hello_from("b"), hello_from("a"), hello_from("a")}, {}, false);
  REQUIRE(nodes.size() == 2);
  CHECK(nodes[0].worker == Rank{0});
  CHECK(nodes[0].work.sleepers == std::vector{Rank{2}});
  CHECK(nodes[1].worker == Rank{1});
  CHECK(nodes[1].work.sleepers == std::vector{Rank{3}, Rank{4}});
  CHECK(nodes[1].work.views.size() == 3);
}

TEST_CASE("a host gets its own grant, whatever Slurm calls it") {
  const batch::Allocation job{.nodes = {{.node = "n1", .cpus = 8}, {.node = "n2", .cpus = 4}}};
  const auto cpus = [&](const std::vector<wire::Hello>& hellos) {
    std::vector<int> counts;
    for (const auto& node : group_ranks(hellos, job, false))
      counts.push_back(node.work.grant.value_or(Grant{}).cpus.value_or(0));
    return counts;
  };
  CHECK(cpus({hello_from("n2.example.org"), hello_from("n1.example.org")}) == std::vector{4, 8});
  CHECK(cpus({hello_from("vm-7", "n1"), hello_from("vm-9", "n2")}) == std::vector{8, 4});
  // MPICH's mpiexec gives every rank the first node's SLURMD_NODENAME.
  CHECK(cpus({hello_from("n1", "n1"), hello_from("n2", "n1")}) == std::vector{8, 4});
  CHECK(cpus({hello_from("n1", "n1"), hello_from("vm-9", "n1")}) == std::vector{8, 0});
}

TEST_CASE("arguments pass a launcher unharmed, also those that it would take for its own") {
  const std::vector<std::string> typed{"nodes", "--", "echo", ":", "", "--mca", "%d", "a b"};
  std::vector<std::string> words = with_ticket({"token", 3, "ib0"}, typed);
  for (const auto& word : words) CHECK((!word.empty() && word != ":" && word != "--mca"));
  const Ticket ticket = take_ticket(words).value();
  CHECK(words == typed);
  CHECK(ticket.nodes == 3);
  CHECK(ticket.interface == "ib0");
  CHECK_FALSE(take_ticket(words));
}

TEST_CASE("the supervisor finds its lines behind a launcher's label, and no others") {
  const Ticket ticket{"token", 1, ""};
  const Word word = find_word(ticket, "0: " + to_line(ticket, {Word::Kind::status, "75"})).value();
  CHECK(word.kind == Word::Kind::status);
  CHECK(word.text == "75");
  CHECK_FALSE(find_word(ticket, to_line({"other", 1, ""}, {Word::Kind::up})));
}

TEST_CASE("one stop signal that arrives by every way at once counts once") {
  for (const auto path :
       {SignalPath::direct, SignalPath::supervisor, SignalPath::sleeper, SignalPath::sleeper}) {
    note_stop_signal(SIGINT, path);
  }
  CHECK(take_stop_signals() == std::vector{SIGINT});
  CHECK(take_stop_signals().empty());
  note_stop_signal(SIGINT, SignalPath::supervisor);
  CHECK(take_stop_signals() == std::vector{SIGINT});
}

TEST_CASE("reports wait for each other only while their slot has work queued") {
  const Instant now{std::chrono::seconds(1)};
  const report::Ended done{.ending = protocol::Ending::done};
  ReportBatch batch;
  for (int attempt = 0; attempt < 8; ++attempt) batch.note(order::Start{});
  batch.add({report::Began{}, done}, now);
  CHECK(batch.take(now).empty());

  SECTION("and never long") { CHECK(batch.take(now + ReportBatch::kLongestHold).size() == 2); }
  SECTION("a failure leaves at once") {
    batch.add({report::Ended{.ending = protocol::Ending::failed}}, now);
    CHECK(batch.take(now).size() == 3);
  }
  SECTION("half the queue is gone") {
    batch.add({done, done}, now);
    CHECK(batch.take(now).empty());
    batch.add({done}, now);
    CHECK(batch.take(now).size() == 5);
  }
}

}  // namespace
}  // namespace packrun::runtime
