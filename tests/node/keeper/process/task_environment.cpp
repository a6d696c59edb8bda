#include <fcntl.h>

#include <csignal>

#include "node/node_fixture.h"
#include "packrun/base/files.h"
#include "packrun/base/owned.h"
#include "packrun/base/text.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;

namespace {

Environment printed_environment(NodeFixture& fixture, const order::Start& start) {
  REQUIRE(fixture.run(start).reason.empty());
  Environment environment;
  const std::string log = fixture.log_of(start);
  for (const auto line : split(log, '\n')) {
    const auto equals = line.find('=');
    if (equals != std::string_view::npos)
      environment.emplace(line.substr(0, equals), line.substr(equals + 1));
  }
  return environment;
}

}  // namespace

TEST_CASE("a task gets its variables, its thread counts and only its own devices") {
  Capacity capacity = capacity_with(gib(4));
  capacity.info.devices = {{.id = "GPU-aaaa"}, {.id = "5"}, {.id = "MIG-b1"}};
  NodeFixture fixture(capacity);
  fixture.plan.env = {{"MKL_NUM_THREADS", "7"}, {"JULIA_NUM_THREADS", "$PACKRUN_CPUS"}, {"BASE", "/data"}};
  fixture.step("env").env = {
      {"FILE", "$BASE/$item.$$"}, {"OMP_NUM_THREADS", "1"}, {"CUDA_VISIBLE_DEVICES", "0"}};
  auto start = fixture.again(fixture.task(0, "$(reboot) *"));
  start.reservation = {.cpus = 2, .memory = mib(300), .devices = {0, 2}};
  const Environment seen = printed_environment(fixture, start);

  const Variables expected{{"item", "$(reboot) *"},
                           {"FILE", "/data/$(reboot) *.$"},
                           {"PACKRUN_TASK", "a/$(reboot) *"},
                           {"PACKRUN_ATTEMPT", "2"},
                           {"PACKRUN_NODE", capacity.info.name},
                           {"PACKRUN_CPUS", "2"},
                           {"PACKRUN_MEMORY_MB", "300"},
                           {"JULIA_NUM_THREADS", "2"},
                           {"OPENBLAS_NUM_THREADS", "2"},
                           {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS", "2"},
                           {"MKL_NUM_THREADS", "7"},
                           {"OMP_NUM_THREADS", "1"},
                           {"APPTAINERENV_OMP_NUM_THREADS", "1"},
                           {"SINGULARITYENV_NUMEXPR_NUM_THREADS", "2"},
                           {"CUDA_VISIBLE_DEVICES", "GPU-aaaa,MIG-b1"},
                           {"APPTAINERENV_CUDA_VISIBLE_DEVICES", "GPU-aaaa,MIG-b1"},
                           {"PWD", fixture.folder.path()}};
  for (const auto& [name, value] : expected) CHECK(lookup(seen, name).value_or("no " + name) == value);
  CHECK(printed_environment(fixture, fixture.task()).at("CUDA_VISIBLE_DEVICES").empty());
}

TEST_CASE("nothing of the launcher reaches a task") {
  const ScopedVariable rank("PMIX_RANK", "3"), setting("OMPI_MCA_ess", "pmi"), step("SLURM_STEP_ID", "0"),
      hosts("SLURM_JOB_NODELIST", "n[1-9]"), resumed("PACKRUN_RESUME", "1"), file("PBS_NODEFILE", "/nowhere");
  const Fd leaked(open("/dev/null", O_RDONLY));
  const auto handler = std::signal(SIGINT, SIG_IGN);
  sigset_t blocked, before;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGTERM);
  sigprocmask(SIG_BLOCK, &blocked, &before);
  NodeFixture fixture;
  sigprocmask(SIG_SETMASK, &before, nullptr);
  (void)std::signal(SIGINT, handler);
  for (const char* run : {"env", "ls /proc/self/fd", "grep -E '^Sig(Blk|Ign)' /proc/self/status",
                          "cat /proc/self/oom_score_adj - $PBS_NODEFILE"}) {
    fixture.step(run);
  }

  const Environment seen = printed_environment(fixture, fixture.task(0));
  for (const char* name : {"PMIX_RANK", "OMPI_MCA_ess", "SLURM_STEP_ID", "PACKRUN_RESUME"})
    CHECK(seen.count(name) == 0);
  CHECK(seen.at("SLURM_JOB_NODELIST") == host_name());
  const auto output_of = [&](std::size_t index) {
    const auto start = fixture.task(index);
    fixture.run(start);
    return fixture.log_of(start);
  };
  CHECK(output_of(1) == "0\n1\n2\n3\n");  // The last is the folder that ls reads.
  // The C library keeps signals 32 and 33 to itself.
  const std::string signals = output_of(2);
  CHECK(contains(signals, "SigBlk:\t0000000000000000\n"));
  CHECK(signals.ends_with("0000000\n"));
  CHECK(output_of(3) == "1000\n" + host_name() + "\n");
}
