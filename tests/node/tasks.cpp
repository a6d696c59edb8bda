// What a task is given, and what becomes of its files and output.

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>

#include "node/command.h"
#include "packrun/base/files.h"
#include "packrun/base/text.h"
#include "rig.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;
using namespace std::chrono_literals;

namespace {

Environment printed_environment(Rig& rig, const order::Start& start) {
  REQUIRE(rig.run(start).reason.empty());
  Environment environment;
  const std::string log = rig.log_of(start);
  for (const auto line : split(log, '\n')) {
    const auto equals = line.find('=');
    if (equals != std::string_view::npos)
      environment.emplace(line.substr(0, equals), line.substr(equals + 1));
  }
  return environment;
}

std::string at_place(const Rig& rig, const protocol::LogLocation& place) {
  return rig.read("state/" + place.path).substr(place.offset, place.length);
}

}  // namespace

TEST_CASE("a task gets its variables, its thread counts and only its own devices") {
  Capacity capacity = capacity_with(gib(4));
  capacity.info.devices = {{.id = "GPU-aaaa"}, {.id = "5"}, {.id = "MIG-b1"}};
  Rig rig(capacity);
  rig.plan.env = {{"MKL_NUM_THREADS", "7"}, {"JULIA_NUM_THREADS", "$PACKRUN_CPUS"}, {"BASE", "/data"}};
  rig.step("env").env = {{"FILE", "$BASE/$item.$$"}, {"OMP_NUM_THREADS", "1"}, {"CUDA_VISIBLE_DEVICES", "0"}};
  auto start = rig.again(rig.task(0, "$(reboot) *"));
  start.reservation = {.cpus = 2, .memory = mib(300), .devices = {0, 2}};
  const Environment seen = printed_environment(rig, start);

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
                           {"PWD", rig.folder.path()}};
  for (const auto& [name, value] : expected) CHECK(lookup(seen, name).value_or("no " + name) == value);
  CHECK(printed_environment(rig, rig.task()).at("CUDA_VISIBLE_DEVICES").empty());
}

TEST_CASE("nothing of the launcher reaches a task") {
  const ScopedVariable rank("PMIX_RANK", "3"), setting("OMPI_MCA_ess", "pmi"), step("SLURM_STEP_ID", "0"),
      hosts("SLURM_JOB_NODELIST", "n[1-9]"), resumed("PACKRUN_RESUME", "1"), file("PBS_NODEFILE", "/nowhere");
  const Fd leaked(open("/dev/null", O_RDONLY));
  const auto handler = std::signal(SIGHUP, SIG_IGN);
  sigset_t blocked, before;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGTERM);
  sigprocmask(SIG_BLOCK, &blocked, &before);
  Rig rig;
  sigprocmask(SIG_SETMASK, &before, nullptr);
  (void)std::signal(SIGHUP, handler);
  for (const char* run : {"env", "ls /proc/self/fd", "grep -E '^Sig(Blk|Ign)' /proc/self/status",
                          "cat /proc/self/oom_score_adj - $PBS_NODEFILE"}) {
    rig.step(run);
  }

  const Environment seen = printed_environment(rig, rig.task(0));
  for (const char* name : {"PMIX_RANK", "OMPI_MCA_ess", "SLURM_STEP_ID", "PACKRUN_RESUME"})
    CHECK(seen.count(name) == 0);
  CHECK(seen.at("SLURM_JOB_NODELIST") == host_name());
  const auto output_of = [&](std::size_t index) {
    const auto start = rig.task(index);
    rig.run(start);
    return rig.log_of(start);
  };
  CHECK(output_of(1) == "0\n1\n2\n3\n");  // The last is the folder that ls reads.
  // The C library keeps signals 32 and 33 to itself.
  const std::string signals = output_of(2);
  CHECK(contains(signals, "SigBlk:\t0000000000000000\n"));
  CHECK(signals.ends_with("0000000\n"));
  CHECK(output_of(3) == "1000\n" + host_name() + "\n");
}

TEST_CASE("a pinned slot runs on its own CPUs, and a slot that finds none free runs on all") {
  Capacity capacity = capacity_with(gib(4));
  const std::vector<int> cpus = capacity.cpu_ids;
  capacity.places = {{.id = cpus.back()}};
  Rig rig(capacity);
  rig.step(
      "grep Cpus_allowed_list /proc/self/status | cut -f2 > $item; until [ -e go ]; do sleep 0.01; done");
  rig.step("env -u OMP_NUM_THREADS nproc > count");
  rig.start(rig.task(0, "pinned"));
  CHECK(rig.await_line("pinned") == std::to_string(cpus.back()));
  rig.run(rig.task(1));
  CHECK(rig.await_line("count") == std::to_string(cpus.size()));
}

TEST_CASE("each setup runs once, and tasks inherit what it leaves") {
  Rig rig;
  rig.plan.env = {{"LIST", "mine:$PATH"}, {"PATH", "/mine:$PATH"}, {"LATE", "$FROM_SETUP/bin"}};
  rig.plan.setup = R"sh(echo "$LIST$no_such_name" >> top; export FROM_SETUP=$'two\nlines'; cd /
                        greet() { echo "hello $1"; }; export -f greet; umask 027; ulimit -Sn 321
                        sleep 600 & export SERVER=$!)sh";
  rig.step(
         R"(greet "$STEP $LATE $(umask) $(ulimit -n) ${PATH%%:/usr*}"; kill -0 $SERVER; echo $SERVER > server)")
      .setup = "echo $LATE >> own; export STEP=a; exit 0";
  rig.step("greet plain");
  const auto ready = rig.prepare();
  CHECK(ready.error.empty());
  CHECK(ready.environment.at("FROM_SETUP") == "two\nlines");
  CHECK(ready.environment.at("PATH") == current_environment().at("PATH"));

  const auto first = rig.task(0, "1"), second = rig.task(0, "2"), plain = rig.task(1);
  rig.start(first);
  CHECK(rig.run(second).ending == protocol::Ending::done);
  CHECK(rig.end_of(first).ending == protocol::Ending::done);
  CHECK(rig.log_of(first).starts_with("hello a two\nlines/bin 0027 321 /mine"));
  CHECK_FALSE(contains(rig.log_of(first), "/mine:/mine"));
  CHECK(rig.read("top") == "mine:" + current_environment().at("PATH") + "\n");
  CHECK(rig.read("own") == "two lines/bin\n");
  rig.run(plain);
  CHECK(rig.log_of(plain) == "hello plain\n");
  rig.finish();
  CHECK_FALSE(process_runs(rig.await_line("server")));
}

TEST_CASE("a failed setup says what it printed") {
  Rig rig;
  const char* lines = GENERATE("echo no module foo; false; true", "echo no module foo; false && true");
  SECTION("for the node") {
    rig.plan.setup = lines;
    CHECK(rig.prepare().error == "`setup` failed: exit status 1; it last printed:\nno module foo");
  }
  SECTION("for one step, whose tasks alone fail") {
    rig.step("true").setup = lines;
    rig.step("true");
    CHECK(rig.run().reason == "the `setup` of `a` failed: exit status 1: no module foo");
    CHECK(rig.run(rig.task(1)).ending == protocol::Ending::done);
  }
}

TEST_CASE("heartbeats go on while setup runs") {
  Rig rig;
  rig.plan.setup = "sleep 600";
  rig.node.handle(rig.plan);
  rig.until([&] { return rig.all<report::Usage>().size() >= 2; });
  rig.finish();
  CHECK(rig.all<report::Ready>().empty());
}

TEST_CASE("an unset name is an error, never an empty piece of a path") {
  Rig rig;
  SECTION("in [env]") {
    rig.plan.env = {{"DATA", "$NO_SUCH_NAME/data"}};
    CHECK(contains(rig.prepare().error, "DATA in [env] uses $NO_SUCH_NAME"));
  }
  SECTION("in a step") {
    rig.step("touch ran").outputs = {"out/$NO_SUCH_NAME"};
    CHECK(contains(rig.run().reason, "`outputs` uses $NO_SUCH_NAME, which is not set"));
    CHECK_FALSE(rig.exists("ran"));
  }
}

TEST_CASE("only a command that means the same without a shell gets none") {
  const Environment values{{"a", "x y"}, {"plain", "p.txt"}, {"star", "*"}, {"empty", ""}, {"RANDOM", "4"}};
  const auto words_of = [&](std::string_view run) {
    const auto command = node::SimpleCommand::parse(run);
    const auto made =
        command ? command->words([&](std::string_view name) { return lookup(values, name); }) : std::nullopt;
    return made ? join(*made, "|") : "shell";
  };
  CHECK(words_of("\n  /bin/true \n") == "/bin/true");
  CHECK(words_of(R"(f --n=1 "$a" "o/${a}_$star" '$a "' "" $plain "$empty"x)") ==
        R"(f|--n=1|x y|o/x y_*|$a "||p.txt|x)");
  for (const char* run :
       {"f $a",       "f $star",   "f $empty",  "f \"$unset\"", "f \"$RANDOM\"", "f \"$1\"", "f \"${a:-b}\"",
        "f \"$(g)\"", "f \"`g`\"", "f \"\\n\"", "f $'x'",       "f 'open",       "f *",      "f ~",
        "f {a,b}",    "f #x",      "f > o",     "f; g",         "f\ng",          "f | g",    "f &",
        "X=1 f",      "cd x",      "time f",    "echo -e x",    "! f",           ""}) {
    CHECK(run + (" -> " + words_of(run)) == run + std::string(" -> shell"));
  }
}

TEST_CASE("a simple command is the keeper's own child, and a script with no first line still runs") {
  Rig rig;
  rig.step("cat /proc/self/stat");
  rig.step("./bare \"$item\"");
  chmod(rig.folder.write("bare", "echo \"got $1\"\n").c_str(), 0755);
  const auto direct = rig.task(0), bare = rig.task(1, "a b");
  rig.run(direct);
  const std::string stat = rig.log_of(direct);
  CHECK(rig.read(fmt::format("/proc/{}/comm", words(stat).at(3))) == "packrun-keeper\n");
  rig.run(bare);
  CHECK(rig.log_of(bare) == "got a b\n");
}

TEST_CASE("paths start at the workflow's folder, even with workdir") {
  Rig rig;
  protocol::StepCommand& step = rig.step("pwd; [ $item = lazy ] || cat ../../in.txt > ../../out/deep/$item");
  step.workdir = "work/$item";
  step.inputs = {"in.txt"};
  step.outputs = {"out/deep/$item"};
  step.log = "my-logs/$item.txt";
  rig.folder.write("in.txt", "12345");

  const auto ended = rig.run();
  CHECK(ended.ending == protocol::Ending::done);
  CHECK(ended.inputs == fingerprint_inputs({rig.folder / "in.txt"}, {}, ReadContents::yes));
  CHECK(ended.log.kind == protocol::LogLocation::Kind::file);
  CHECK(rig.read(ended.log.path) == rig.folder / "work/x\n");
  CHECK(rig.run(rig.task(0, "lazy")).reason == "its output out/deep/lazy is missing");
}

TEST_CASE("what an unfinished attempt changed is set aside before the next") {
  Rig rig;
  protocol::StepCommand& step = rig.step(
      "ls out > seen; [ -e out/new ] || echo $PACKRUN_ATTEMPT > out/new; echo x >> out/changed;"
      "[ $PACKRUN_ATTEMPT != 1 ]");
  step.outputs = {"out/new", "out/changed", "out/untouched"};
  const bool resumable = step.resumable = GENERATE(false, true);
  rig.folder.write("out/changed", "old\n");
  rig.folder.write("out/untouched", "old\n");
  const auto first = rig.task(), second = rig.again(first);
  CHECK(rig.run(first).ending == protocol::Ending::failed);
  CHECK(rig.run(second).ending == protocol::Ending::done);
  CHECK(rig.read("seen") ==
        (resumable ? "changed\nnew\nuntouched\n" : "changed.partial\nnew.partial\nuntouched\n"));

  // A finished attempt's outputs stay where they are when the task is run again.
  rig.until([&] { return !rig.exists("state/unfinished/a%2Fx"); });
  rig.run(rig.again(second));
  CHECK(rig.read("out/new") == (resumable ? "1\n" : "2\n"));
}

TEST_CASE("the outputs of a task that exits 0 on a stop signal are set aside by the next run") {
  Rig stopped, next;
  next.plan.folder = stopped.plan.folder;
  next.plan.state_folder = stopped.plan.state_folder;
  stopped.step("echo half > out; kill -TERM $PPID").outputs = {"out"};
  next.step("[ -e out ] || echo whole > out").outputs = {"out"};
  stopped.run();
  stopped.finish();
  CHECK(next.run().ending == protocol::Ending::done);
  CHECK(stopped.read("out") == "whole\n");
  CHECK(stopped.read("out.partial") == "half\n");
}

TEST_CASE("scratch is private, outlasts finally, and goes even when read-only") {
  Rig rig;
  protocol::StepCommand& step =
      rig.step(R"(cd "$PACKRUN_SCRATCH"; stat -c %a . ..; mkdir -p a/b; echo kept > a/b/f
                                  ln -s "$OLDPWD/precious" link; chmod -R a-w .; chmod 0 a/b)");
  step.scratch = true;
  step.finally = "ls $PACKRUN_SCRATCH";
  rig.folder.write("precious/file", "");
  const auto start = rig.task();
  CHECK(rig.run(start).ending == protocol::Ending::done);
  CHECK(rig.log_of(start) == "700\n700\na\nlink\n");
  rig.finish();
  CHECK(std::filesystem::is_empty(rig.folder / "scratch"));
  CHECK(rig.exists("precious/file"));
}

TEST_CASE("a log exists only if its task printed, and an earlier attempt's is kept beside it") {
  Rig rig;
  rig.step("[ $item = silent ] || { echo out $PACKRUN_ATTEMPT; echo err >&2; }");
  CHECK(rig.run(rig.task(0, "silent")).log.kind == protocol::LogLocation::Kind::silent);
  CHECK_FALSE(rig.exists("state"));

  const auto first = rig.task(), second = rig.again(first);
  CHECK(rig.run(first).log.kind == protocol::LogLocation::Kind::standard);
  rig.run(second);
  auto resumed = rig.again(second);
  resumed.variables.emplace_back("PACKRUN_RESUME", "1");
  rig.run(resumed);
  CHECK(rig.read("state/logs/a/x.log.1") == "out 1\nerr\n");
  CHECK(rig.log_of(first) == "out 2\nerr\nout 3\nerr\n");
}

TEST_CASE("a log that cannot be written is reported, and the task goes on") {
  Rig rig;
  rig.step("head -c 1000000 /dev/zero").log = "/dev/full";
  CHECK(rig.run().ending == protocol::Ending::done);
  CHECK(rig.await<report::Notice>().text == "cannot write the log /dev/full: No space left on device");
}

TEST_CASE("packed logs end up in one file, and can be followed before") {
  Rig rig;
  rig.plan.packed_logs = true;
  rig.step("seq $item");
  rig.step("echo early; until [ -e go ]; do sleep 0.01; done; echo late");
  const auto slow = rig.task(1);
  rig.start(slow);
  const std::string live = "state/" + rig.await<report::Began>().log.path;
  const std::vector<int> lengths{3, 100000, 0, 1, 30000};
  std::vector<order::Start> starts;
  for (const int length : lengths) rig.start(starts.emplace_back(rig.task(0, std::to_string(length))));
  CHECK(rig.await_line(live) == "early");
  rig.folder.write("go", "");
  CHECK(at_place(rig, rig.end_of(slow).log) == "early\nlate\n");

  for (std::size_t index = 0; index < starts.size(); ++index) {
    std::string expected;
    for (int number = 1; number <= lengths[index]; ++number) expected += std::to_string(number) + "\n";
    const bool same = at_place(rig, rig.end_of(starts[index]).log) == expected;
    CHECK(same);
  }
  const std::filesystem::directory_iterator files(parent_folder(rig.folder / live));
  CHECK(std::distance(files, {}) == 1);
}
