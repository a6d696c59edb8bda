#include "batch/slurm/slurm.h"
#include "batch/captures.h"
#include "batch/host_list.h"
#include "packrun/base/subprocess.h"
#include "support/fake_commands.h"

namespace packrun::batch {
namespace {

using namespace std::chrono_literals;
using Texts = std::vector<std::string>;

Environment captured_environment(const std::string& job) {
  Environment environment;
  const std::string text = read_capture("slurm/" + job + ".batch.env");
  for (const auto line : split(trim(text), '\n'))
    environment.emplace(line.substr(0, line.find('=')), line.substr(line.find('=') + 1));
  return environment;
}

Allocation captured_allocation(const std::string& job, const std::string& config = "") {
  return slurm::allocation_from(captured_environment(job), read_capture("slurm/" + job + ".scontrol.txt"),
                                config, WallTime{});
}

Texts options_for(const std::string& job) {
  const auto parsed = slurm::parse_job(read_capture("slurm/" + job + ".scontrol.txt"),
                                       captured_environment(job).at("SLURM_JOB_ID"));
  REQUIRE(parsed);
  return slurm::options_like(parsed.value_or(slurm::ScontrolJob{}));
}

TEST_CASE("lists of hosts and counts are read in every form") {
  CHECK(expand_counts("8(x2)") == std::vector{8, 8});
  CHECK(expand_counts("40,8") == std::vector{40, 8});
  CHECK(expand_counts("72(x2),36") == std::vector{72, 72, 36});
  CHECK(expand_hosts("host[001,003-004]") == Texts{"host001", "host003", "host004"});
  CHECK(expand_hosts("r[1-2]n[09-10],login") == Texts{"r1n09", "r1n10", "r2n09", "r2n10", "login"});
  for (const char* bad : {"", "n[1-", "n[3-1]", "n[a]", "n[1-99999999999]", "a,,b"})
    CHECK(expand_hosts(bad).empty());
  for (const char* bad : {"", "8(x", "8(x0)", "x", "8(x99999999999)"}) CHECK(expand_counts(bad).empty());
  CHECK(same_host("n1", "N1.cluster.org"));
  CHECK_FALSE(same_host("n1", "n10"));
}

TEST_CASE("scontrol gives each node's true share") {
  CHECK(shares_of(captured_allocation("ntasks10")) == "n1 8 3200M 0; n2 2 800M 0");
  CHECK(shares_of(captured_allocation("cpt2")) == "n1 8 1000M 0; n2 2 1000M 0");
  CHECK(shares_of(captured_allocation("gpu1")) == "n3 1 100M 1");
  CHECK(shares_of(captured_allocation("array-2")) == "n3 1 100M 0");
  CHECK(captured_allocation("gpu1").time_limit == Duration{5min});

  const Allocation exclusive = captured_allocation("exclusive");
  CHECK(shares_of(exclusive) == "n1 8 800M 0; n2 4 400M 0; n3 4 400M 2");
  CHECK(exclusive.nodes.back().gpu_ids == Texts{"0", "1"});
}

TEST_CASE("--mem=0 is the whole node, and never a budget of zero") {
  CHECK(shares_of(captured_allocation("mem0")) == "n1 1 4000M 0; n2 1 2000M 0");
  Environment environment = captured_environment("mem0");
  environment["SLURM_MEM_PER_NODE"] = "0";
  CHECK(shares_of(slurm::allocation_from(environment, "", "", {})) == "n1 1 ? ?; n2 1 ? ?");
}

TEST_CASE("without scontrol the variables serve, and a leaked memory variable cannot raise the share") {
  Environment environment = captured_environment("ntasks10");
  CHECK(shares_of(slurm::allocation_from(environment, "", "", {})) == "n1 8 3200M ?; n2 2 800M ?");
  environment["SLURM_MEM_PER_NODE"] = "1000";
  environment["SLURM_JOB_START_TIME"] = "1000";
  environment["SLURM_JOB_END_TIME"] = "4600";
  const Allocation allocation = slurm::allocation_from(environment, "", "", WallTime{1600s});
  CHECK(shares_of(allocation) == "n1 8 1000M ?; n2 2 800M ?");
  CHECK(allocation.time_limit == Duration{1h});
  CHECK(allocation.time_left == Duration{50min});
}

TEST_CASE("Slurm's configuration says how a job is ended") {
  const Allocation allocation = captured_allocation(
      "gpu1",
      "KillWait                = 5 sec\nJobAcctGatherParams = OverMemoryKill\nSLURM_VERSION = 24.11.1\n");
  CHECK(allocation.kill_wait == Duration{5s});
  CHECK(allocation.nodes.front().sums_rss);
  CHECK(allocation.has_oom_kill_step);
  CHECK_FALSE(captured_allocation("gpu1", "SLURM_VERSION = 22.05.8").has_oom_kill_step);
}

TEST_CASE("a Slurm job's time left is never negative, and absent with no limit") {
  const auto left = [](const std::string& fields) {
    return slurm::time_left(
        slurm::parse_job("JobId=7 JobName=a b\n   " + fields, "7").value_or(slurm::ScontrolJob{}),
        WallTime{100s});
  };
  CHECK(left("TimeLimit=00:05:00 EndTime=160") == Duration{60s});
  CHECK(left("TimeLimit=00:05:00 EndTime=40") == Duration{});
  CHECK_FALSE(left("TimeLimit=UNLIMITED EndTime=31536100"));
  CHECK_FALSE(left("TimeLimit=Partition_Limit EndTime=Unknown"));
  CHECK(slurm::parse_time("1-02:03:04") == Duration{26h + 3min + 4s});
}

TEST_CASE("a job can be asked for again as it was") {
  const Texts common{"--partition=main", "--time=00:05:00"};
  CHECK(options_for("ntasks10") ==
        Texts{"--job-name=ntasks10", common[0], common[1], "--ntasks=10", "--mem-per-cpu=400M"});
  CHECK(options_for("gpu1") ==
        Texts{"--job-name=gpu1", common[0], common[1], "--nodes=1", "--mem-per-cpu=100M", "--gres=gpu:1"});
  CHECK(options_for("mem0") == Texts{"--job-name=mem0", common[0], common[1], "--nodes=2", "--mem=0"});
  CHECK(contains(join(options_for("exclusive"), " "), "--nodes=3 --exclusive"));

  const auto untracked =
      slurm::parse_job("JobId=7\n  Nodes=n1 CPU_IDs=0 Mem=0\n  MinMemoryNode=0\n  NumNodes=1", "7");
  CHECK(slurm::options_like(untracked.value_or(slurm::ScontrolJob{})) == Texts{"--nodes=1"});
}

TEST_CASE("squeue's rows become one entry for each job, an array included") {
  const auto entries = slurm::parse_queue(
      "2|PENDING|Dependency|/a|b.sh\n3|PENDING|JobArrayTaskLimit|/c.sh\n3|RUNNING|None|/"
      "c.sh\n4|COMPLETING|None|x\n");
  REQUIRE(entries.size() == 3);
  CHECK(entries[0].state == QueueState::queued);
  CHECK(entries[0].reason == "Dependency");
  CHECK(entries[0].command == "/a|b.sh");
  CHECK(entries[1].state == QueueState::running);
  CHECK(entries[2].state == QueueState::leaving);
}

TEST_CASE("a nested submission loses the job's variables and keeps SLURM_CONF") {
  const FakeCommands commands;
  commands.define("sbatch", "export -p >\"$here/seen\"; echo 'Welcome!'; echo '41;cluster'");
  Environment environment = commands.environment(captured_environment("gpu1"));
  environment.insert(
      {{"DATA", "/data"}, {"PMIX_RANK", "0"}, {"SBATCH_ACCOUNT", "other"}, {"SBATCH_QOS", "long"}});
  const std::string script = commands.folder().write("job.sh", "#!/bin/bash\n#SBATCH -A mine\n");

  CHECK(batch_system("slurm", environment)->submit({.script = script, .folder = "/", .after = "5"}).id ==
        "41");

  CHECK(commands.calls() == "sbatch --parsable --dependency=afterany:5 " + script + "\n");
  const std::string seen = commands.read("seen");
  for (const char* kept : {"SLURM_CONF", "DATA", "SBATCH_QOS"}) CHECK(contains(seen, kept));
  for (const char* lost : {"SLURM_MEM", "SLURM_JOB", "CUDA_VISIBLE", "PMIX_RANK", "SBATCH_ACCOUNT"})
    CHECK_FALSE(contains(seen, lost));
}

TEST_CASE("any memory variable would beat a memory line") {
  const Environment environment{{"SBATCH_MEM_PER_CPU", "1G"}, {"SBATCH_TIMELIMIT", "5"}, {"SBATCH_QOS", "q"}};
  CHECK(script_dialect("slurm")->overriding_variables("#SBATCH --mem=1G -t 5\n# --qos=x\n", environment) ==
        Texts{"SBATCH_MEM_PER_CPU", "SBATCH_TIMELIMIT"});
}

TEST_CASE("Slurm tells a cancelled job from a preempted one") {
  const FakeCommands commands;
  const auto system = batch_system("slurm", commands.environment());
  const auto end_with = [&](const std::string& fields) {
    commands.define("scontrol", "echo JobId=7; echo '   " + fields + "'");
    return system->end_of("7");
  };
  CHECK(end_with("JobState=CANCELLED") == JobEnd::cancelled);
  CHECK(end_with("JobState=PREEMPTED") == JobEnd::preempted);
  CHECK(end_with("JobState=CANCELLED PreemptTime=1798178092") == JobEnd::preempted);
  CHECK(end_with("JobState=CANCELLED PreemptTime=None") == JobEnd::cancelled);
  CHECK(end_with("JobState=TIMEOUT") == JobEnd::other);
  CHECK(system->liveness_of({"7"}) == Liveness::gone);

  commands.define("scontrol", "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1");
  CHECK(system->liveness_of({"7"}) == Liveness::gone);
  CHECK(system->end_of("7") == JobEnd::other);
  commands.define("sacct", "echo 'CANCELLED by 4100'");
  CHECK(system->end_of("7") == JobEnd::cancelled);
  CHECK(end_with("JobState=COMPLETING") == JobEnd::cancelled);
}

TEST_CASE("\"no such job\" proves nothing from another cluster or user, and a suspended job lives") {
  const FakeCommands commands;
  const auto system = batch_system("slurm", commands.environment());
  commands.define("scontrol", R"([ "$2" != config ] || exec /bin/echo 'ClusterName    = here'
                                 echo 'Invalid job id specified' >&2; exit 1)");
  CHECK(system->liveness_of({.id = "7", .cluster = "here"}) == Liveness::gone);
  CHECK(system->liveness_of({.id = "7", .cluster = "there"}) == Liveness::unknown);
  CHECK(system->liveness_of({.id = "7", .is_own_user = false}) == Liveness::unknown);
  commands.define("scontrol", "echo 'JobId=7 JobState=SUSPENDED'");
  CHECK(system->liveness_of({"7"}) == Liveness::suspended);
  commands.define("scontrol", "echo 'JobId=7 JobState=RUNNING'");
  CHECK(system->liveness_of({"7"}) == Liveness::alive);
}

TEST_CASE("a Slurm that does not answer proves nothing") {
  const FakeCommands commands;
  for (const char* name : {"scontrol", "squeue", "scancel"})
    commands.define(name, "echo 'Unable to contact slurm controller' >&2; exit 1");
  const auto system = batch_system("slurm", commands.environment());
  CHECK(system->liveness_of({"7"}) == Liveness::unknown);
  CHECK_FALSE(system->list({"7"}));
  CHECK(system->cancel({"7"}) == "Unable to contact slurm controller");
}

TEST_CASE("a command that hangs is killed, and one that is missing is named") {
  const FakeCommands commands;
  commands.define("hang", "exec /bin/sleep 1000");
  const CommandResult hung = run_command({"hang"}, commands.environment(), 50ms);
  CHECK_FALSE(hung.status);
  CHECK(hung.errors == "hang did not answer within 50ms");
  CHECK(run_command({"absent"}, commands.environment(), 1min).errors == "absent is not on the PATH");
}

}  // namespace
}  // namespace packrun::batch
