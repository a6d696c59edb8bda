#include <csignal>

#include "packrun/base/files.h"
#include "packrun/workflow/load.h"
#include "support/project.h"
#include "workflow/parse/table_reader.h"

using namespace packrun;
using namespace packrun::workflow;
using namespace std::chrono_literals;

TEST_CASE("a workflow of one command has the stated defaults") {
  Project project;
  const Workflow workflow = project.load("[steps.a]\nrun = 'true'");
  CHECK(workflow.name == "study");
  CHECK(workflow.folder == project.path());
  CHECK_FALSE(workflow.max_failures);
  CHECK_FALSE(workflow.packed_logs);
  const Step& step = workflow.steps.at(0);
  CHECK((step.resources.cpus == 1 && step.resources.gpus == 0 && step.retries == 0));
  CHECK_FALSE((step.resources.memory || step.resources.time || step.resources.timeout || step.when_ended));
  CHECK_FALSE((step.command.scratch || step.command.resumable || step.command.persistent));
  CHECK(step.command.stop_signal == SIGTERM);
  CHECK(project.warnings.empty());
}

TEST_CASE("every key reaches the workflow") {
  Project project;
  const Workflow workflow = project.load(R"(
    name = "spine"
    setup = ["module load a", "module load b"]
    max_failures = 5
    logs = "packed"
    [env]
    Z = "~/z"
    A = "$Z/a"
    RATE = 0.10
    [limits]
    matlab = 4
    disk = 2
    [items.s]
    list = "one"
    [steps.last]
    run = "awk '{print $1}'"
    each = "s"
    after = "first"
    when = "ended"
    finally = "tidy"
    cpus = 3
    gpus = 2
    memory = "1.5G"
    max_memory = "10 GiB"
    time = "1h30m"
    timeout = "0-02:00"
    retries = 2
    inputs = "in/$s"
    outputs = ["a/$s", "b/$s"]
    uses = { disk = 2 }
    setup = "source env"
    env = { B = "2", A = "1" }
    workdir = "w"
    log = "$s.log"
    scratch = true
    stagger = "2s"
    resumable = true
    stop_signal = "SIGUSR1"
    stop_grace = "90s"
    persistent = true
    [steps.first]
    run = "true"
    memory_hint = "512m"
    gpu_memory = "2G"
    uses = "matlab"
    [job]
    nodes = 2
    directives = "--qos=long"
    [jobs.gpu]
    steps = "first"
    node_gpus = 4
  )");
  CHECK(project.printed(project.warnings).empty());
  CHECK(workflow.name == "spine");
  CHECK(workflow.setup == "module load a\nmodule load b");
  CHECK(workflow.max_failures == 5);
  CHECK(workflow.packed_logs);
  CHECK(workflow.env == Variables{{"Z", "~/z"}, {"A", "$Z/a"}, {"RATE", "0.10"}});
  CHECK(workflow.environment.at("A") == "/home/me/z/a");
  CHECK((workflow.limits.at(0).name == "matlab" && workflow.limits.at(0).count == 4));

  const Step& first = workflow.steps.at(0);
  CHECK(first.name() == "first");
  CHECK((first.resources.memory_hint == mib(512) && first.resources.gpu_memory == gib(2) &&
         first.resources.gpus == 1));
  CHECK((first.uses.at(0).limit == 0 && first.uses.at(0).count == 1));

  const Step& last = workflow.steps.at(1);
  CHECK(last.each == std::vector{SetId{0}});
  CHECK(last.after == std::vector{StepId{0}});
  CHECK((last.when_ended && last.retries == 2 && last.stagger == 2s && last.memory_line == 23));
  CHECK((last.resources.cpus == 3 && last.resources.gpus == 2));
  CHECK((last.resources.memory == mib(1536) && last.resources.max_memory == gib(10)));
  CHECK((last.resources.time == 90min && last.resources.timeout == 2h));
  CHECK((last.uses.at(0).limit == 1 && last.uses.at(0).count == 2));
  const protocol::StepCommand& command = last.command;
  CHECK(Strings{command.run, command.finally, command.setup, command.workdir, command.log} ==
        Strings{"awk '{print $1}'", "tidy", "source env", "w", "$s.log"});
  CHECK(command.inputs == Strings{"in/$s"});
  CHECK(command.outputs == Strings{"a/$s", "b/$s"});
  CHECK(command.env == Variables{{"B", "2"}, {"A", "1"}});
  CHECK((command.scratch && command.resumable && command.persistent));
  CHECK((command.stop_signal == SIGUSR1 && command.stop_grace == 90s));

  CHECK(workflow.job.at("nodes").values == Strings{"2"});
  CHECK(workflow.job.at("directives").values == Strings{"--qos=long"});
  CHECK(workflow.jobs.at(0).steps == std::vector{StepId{0}});
  CHECK(workflow.jobs.at(0).settings.at("node_gpus").line == 51);
}

TEST_CASE("a mistake in a step is reported with its line, its value and a fix") {
  const std::string at = "study.toml:3: error";
  const std::string warns = "study.toml:3: warning";
  const std::vector<ExpectedMessage> cases{
      {"memroy = '1G'", at, "unknown key 'memroy' in [steps.a]", "did you mean `memory`?"},
      {"threads = 2", at, "'threads'", "did you mean `cpus`?"},
      {"account = 'x'", at, "'account'", "belongs in the [job] table"},
      {"max_failures = 1", at, "'max_failures'", "at the top of the file"},
      {"memory = 32", at, "'32' has no unit", R"("32G")"},
      {"memory = 32G", at, "'memory = 32G' is not valid TOML", R"(memory = "32G")"},
      {"memory = 'lots'", at, "'lots' is not a size", "512M"},
      {"memory = '0G'", at, "cannot be zero", "leave the key out"},
      {"time = 30", at, "'30' has no unit", R"("30m")"},
      {"timeout = '10:30'", at, "hours or minutes", R"("10h30m")"},
      {"stagger = 5", at, "'5' has no unit", R"("5s")"},
      {"cpus = 0", at, "'0' is not a usable count", "from 1"},
      {"ranks = 0", at, "'0' is not a usable count", "from 1"},
      {"ntasks = 4", at, "'ntasks'", "did you mean `ranks`?"},
      {"nodes = 2\nranks = 5", at, "5 ranks cannot be spread evenly over 2 nodes", "4 or 6 ranks"},
      {"nodes = 4\nranks = 2", at, "2 ranks cannot be spread evenly over 4 nodes", "give 4 ranks"},
      {"ranks = 2\npersistent = true", at, "cannot be used with `persistent`", "remove one"},
      {"cpus = 1.5", at, "'1.5'", "whole number"},
      {"gpus = -1", at, "'-1'", "from 0"},
      {"retries = 99999999999", at, "'99999999999'", "to 1000000"},
      {"cpus = [1, 2]", at, "a list where a single value belongs", "quotes"},
      {"scratch = 'yes'", at, "the text 'yes'", "true or false"},
      {"env = {\n  A = 'a' }", at, "not valid TOML 1.0", "takes one line"},
      {"env = { A = 'a', }", at, "not valid TOML 1.0", "no comma at its end"},
      {R"(finally = "\e[0m")", at, "not valid TOML 1.0", "lacks that escape"},
      {"scratch = True", at, "not valid TOML", "true"},
      {"when = 'endet'", at, "'endet'", "did you mean `ended`?"},
      {"stop_signal = 'STOP'", at, "'STOP'", "TERM, INT"},
      {"after = 'b'", at, "no such step", "`a`"},
      {"after = 'a'", at, "cycle: a -> a", "remove one"},
      {"each = 'sampel'", at, "'sampel'", "did you mean `sample`?"},
      {"each = 'sample, seed'", at, "'sample, seed'", "as a list"},
      {"each = ['sample', 'sample']", at, "twice", "once"},
      {"uses = { matlap = 1 }", at, "`matlap`", "did you mean `matlab`?"},
      {"uses = { matlab = 3 }", at, "is 3, but [limits] allows only 2", "raise the limit"},
      {"env = { 'A-B' = '1' }", at, "`A-B`", "letters, digits and _"},
      {"env = 'A=1'", at, "must be a table", "[steps.a.env]"},
      {"workdir = ''", at, "is empty", "value"},
      {"workdir = 7", at, "must be text", R"("7")"},
      {"outputs = ['']", at, "empty path", "remove"},
      {R"(log = "a\u0000")", at, "zero byte", "remove"},
      {"finally = '" + repeated("x", 100'001) + "'", at, "limit of 100000 bytes", "file"},
      {R"(finally = "tidy)", at, "not valid TOML", "close the quote on this line"},
      {"finally = 'tidy", at, "not valid TOML", "close the quote on this line"},
      {"run = 'again'", at, "not valid TOML", "remove or rename"},
      {R"(finally = "grep \d")", at, "not valid TOML", "single quotes"},
      {"finally = \u201Ctidy\u201D", at, "not valid TOML", "curly quotes"},
      {"env = " + repeated("[", 5000), at, "nested more than 16", "brackets"},
      {repeated("a.", 5000) + "a = 1", at, "nested more than 16", "dots"},
      {"inputs = 'data/*.txt'", warns, "no wildcard", "folder"},
      {"memory = '2G'\nmax_memory = '1G'", warns, "reserves 2G", "raise `max_memory`"},
      {"memory_hint = '2G'\nmemory = '1G'", warns, "no effect", "learned"},
      {"outputs = 'out.txt'\neach = 'sample'", warns, "every task", "put $sample"},
      {"inputs = '{sample}.txt'\neach = 'sample'", warns, "{sample}", "${sample}"},
      {"finally = 'rm $sampel'\neach = 'sample'", warns, "$sampel", "did you mean `$sample`?"},
      {"finally = 'rm $SAMPLE'\neach = 'sample'", warns, "$SAMPLE", "did you mean `$sample`?"},
      {"finally = 'rm $sample_T1w'\neach = 'sample'", warns, "$sample_T1w", "${sample}_T1w"},
      {"finally = 'rm $sample'", warns, "$sample", R"(each = "sample")"},
      {"finally = 'rm $SLURM_ARRAY_TASK_ID'\neach = 'sample'", warns, "$SLURM_ARRAY_TASK_ID", "$sample"}};
  Project project;
  for (const auto& expected : cases) {
    expected.check(project.messages("[steps.a]\nrun = 'true'\n" + expected.input +
                                    "\n[limits]\nmatlab = 2\n[items.sample]\nlist = ['x']"));
  }
}

TEST_CASE("a quote that is open at the end of the file is not blamed on the last line's text") {
  Project project;
  ExpectedMessage{"", "study.toml:3: error", "not valid TOML", "that opens above it"}.check(
      project.messages("[steps.a]\nrun = '''fit\ncpus = 2"));
}

TEST_CASE("`ranks` and `nodes` may come from items, and each item's pair is checked") {
  Project project;
  const auto with = [](const std::string& keys) {
    return "[steps.a]\nrun = 'true'\n" + keys + "\neach = 'n'\n[items.n]\nlist = [2, 3]";
  };
  const auto ranks_of = [&](const std::string& keys) {
    const Workflow workflow = project.load(with(keys));
    CHECK(workflow.steps[0].command.has_ranks);
    return declared_resources(workflow, workflow.steps[0], {{"n", "3"}}).ranks;
  };
  CHECK(ranks_of("ranks = 4") == Ranks{4, 0});
  CHECK(ranks_of("nodes = 4") == Ranks{4, 4});
  CHECK(ranks_of("ranks = '$n'") == Ranks{3, 0});
  CHECK(ranks_of("nodes = '$n'") == Ranks{3, 3});
  CHECK(ranks_of("nodes = '$n'\nranks = 12") == Ranks{12, 3});
  CHECK(ranks_of("nodes = '$n'\nranks = '${n}0'") == Ranks{30, 3});
  for (const char* keys : {"nodes = '$n'\nranks = 4", "nodes = 2\nranks = '$n'"})
    ExpectedMessage{keys, "study.toml:3: error", "for the item '3'", "leave `nodes` out"}.check(
        project.messages(with(keys)));
}

TEST_CASE("a launcher is warned of only where its options do not go with the step's ranks") {
  Project project;
  const auto messages = [&](const std::string& run, const std::string& keys) {
    return project.messages("[steps.a]\nrun = '" + run + "'\n" + keys);
  };
  for (const char* run :
       {R"(mpirun -n "$PACKRUN_CPUS" ./a)", "cd x && srun --ntasks=${PACKRUN_CPUS} ./a",
        "/usr/bin/mpiexec --bind-to none -np $PACKRUN_CPUS ./a", "srun -n$PACKRUN_CPUS ./a"}) {
    ExpectedMessage{run, "study.toml:2: warning", "CPUs of one rank", "$PACKRUN_RANKS"}.check(
        messages(run, "ranks = 4"));
    CHECK(messages(run, "cpus = 4").empty());
  }
  for (const char* run : {"srun -N 2 ./a", "srun -n 8 --nodes=2-4 ./a", "mpirun --host a,b ./a"}) {
    ExpectedMessage{run, "study.toml:2: warning", "asks for 2 nodes", "`ranks`"}.check(messages(run, ""));
    CHECK(messages(run, "nodes = 2").empty());
  }
  ExpectedMessage{"a path", "study.toml:2: warning", "by its path", "`srun` alone"}.check(
      messages("/usr/bin/srun ./a", "ranks = 2"));
  CHECK(messages("srun -c $PACKRUN_CPUS ./a -n $PACKRUN_CPUS", "ranks = 4").empty());
  CHECK(messages("srun -N1 ./a -N 2", "").empty());
}

TEST_CASE("a mistake in the file's outline is reported with its line and a fix") {
  const std::string step = "\n[steps.a]\nrun = 'true'\n";
  const std::string first = "study.toml:1: error";
  const std::string second = "study.toml:2: error";
  const std::vector<ExpectedMessage> cases{
      {"", "study.toml: error", "no steps", "[steps.NAME]"},
      {"[step.b]" + step, first, "'step'", "did you mean `steps`?"},
      {"[[steps]]\nrun = 'true'", first, "must be a table", "single brackets"},
      {"[steps]\nrun = 'true'", second, "must be a table", "[steps.NAME]"},
      {"[steps.b]" + step, first, "has no `run`", "run = "},
      {"[steps.'a/b']\nrun = 'true'", first, "'a/b' cannot be a step's name", "letters"},
      {"logs = 'pack'" + step, first, "'pack'", "packed"},
      {"max_failures = 0" + step, first, "'0'", "from 1"},
      {R"(name = "a\nb")" + step, first, "control character", "one plain line"},
      {"[limits]\nmatlab = 0" + step, second, "'0'", "from 1"},
      {"[limits]\n'../x' = 1" + step, second, "limit's name", "letters"},
      {"[job]\npartition = 'x'" + step, second, "'partition'", "did you mean `queue`?"},
      {"[jobs.gpu]\nnodes = 1" + step, first, "names no `steps`", "steps = "},
      {"[jobs.gpu]\nsteps = 'zzz'" + step, second, "'zzz'", "the steps are: a"},
      {"[items.'my-set']\nlist = 'x'" + step, first, "'my-set'", "letters, digits and _"},
      {"[items.PATH]\nlist = 'x'" + step, first, "$PATH", "rename"},
      {"[items.s]\nlist = 'x'\n[env]\ns = '1'" + step, first, "both give $s", "rename"},
      {"[items.s]\nper = 's'\nlist = 'x'" + step, second, "cycle", "its own items"},
      {"[steps.b]\nafter = 'c'\nrun = 'x'\n[steps.c]\nafter = 'b'\nrun = 'x'", second, "b -> c -> b",
       "remove"},
      {"[steps.b]\neach = ['p', 'c']\nrun = 'x'\n[items.p]\nlist = 'x'\n[items.c]\nper = 'p'\nlist = 'y'",
       second, "related through `per`", "name one"},
      {"[steps.b]\neach = ['p', 'q']\nrun = 'x'\n[items.p]\nlist = ['a', 'a,b']\n[items.q]\nlist = ['c', "
       "'b,c']",
       second, "two tasks the name 'b/a,b,c'", "commas"},
      {"#!/bin/bash\n#SBATCH --array=1-5\nmodule load x", "study.toml:3: error", "not valid TOML",
       "packrun import"},
      {"steps:\n  a:\n    run: x", first, "not valid TOML", "key = value"}};
  Project project;
  for (const auto& expected : cases) expected.check(project.messages(expected.input));
}

TEST_CASE("what is valid but seldom meant draws a warning") {
  const std::string step = "\n[steps.a]\neach = 's'\nrun = 'true'\n";
  const std::string set = "\n[items.s]\ntable = 't.csv'\n";
  const std::string second = "study.toml:2: warning";
  const std::vector<ExpectedMessage> cases{
      {"[env]\nD = '$$${A:-/tmp}'" + step + set, second, "'${A:-/tmp}' in `D` stays", "`setup`"},
      {"[env]\nsetup = 'module load x'" + step + set, second, "only a variable", "above"},
      {"[items.s]\nlist = 'a,b'" + step, second, "one item 'a,b'", "as a list"},
      {"[items.s]\nlist = 't.csv'" + step, second, "one item 't.csv'", "`lines`"},
      {"[items.s]\nglob = 'data'" + step, second, "one item 'data'", "/*"},
      {"[items.s]\nrange = '10'" + step, second, "one item '10'", "1-10"},
      {"[steps.b]\nrun = 'true'" + set, "study.toml:3: warning", "no step runs on [items.s]", "each = "},
      {"[steps.b]\noutputs = '${s%.nii}'\nrun = 'x'\neach = 's'" + set, second, "'${s%.nii}'", "only $name"},
      {"[steps.b]\nlog = '$(basename $s)'\nrun = 'x'\neach = 's'" + set, second, "'$(basename", "only $name"},
      {"[steps.b]\nrun = 'echo $age'\neach = 's'" + set, second, "$age", "did you mean `$s_age`?"},
      {"[steps.b]\nrun = 'echo ${s.age}'\neach = 's'" + set, second, "'s.age'", "did you mean `$s_age`?"},
      {"[steps.b]\ninputs = '$F'\nrun = 'x'\n[env]\nF = 'fit.py'", second, "'fit.py' does not exist",
       "starts at"},
      {"[steps.b]\ninputs = 'x'\nrun = 'x'\n[steps.c]\noutputs = 'x'\nrun = 'x'", second,
       "does not wait for `c`", "after = "},
      {"[steps.b]\ninputs = './o/'\nrun = 'x'\n[steps.c]\neach = 's'\noutputs = 'o/$s.txt'\nrun = 'x'" + set,
       second, "does not wait for `c`, which writes 'o/$s.txt'", "after = "},
      {"[steps.b]\ninputs = 'o/x/y'\nrun = 'x'\n[steps.c]\noutputs = 'o'\nrun = 'x'", second,
       "does not wait for `c`, which writes 'o'", "after = "},
      {"[steps.b]\nrun = 'fit --in=\"x.csv\"'\n[steps.c]\noutputs = 'x.csv'\nrun = 'x'", second,
       "uses 'x.csv', but does not wait for `c`", "after = "}};
  Project project;
  project.write("t.csv", "name,age\na,3\nb,4\n");
  project.write("data/x", "");
  for (const auto& expected : cases) expected.check(project.messages(expected.input));
  CHECK(project
            .messages("[env]\nA = '$$(x) ${HOME}'\n[steps]\na = { run = 'x', outputs = 'x' }\n"
                      "b = { run = 'x', after = 'a' }\nc = { run = 'x', after = 'b', inputs = 'x' }")
            .empty());
}

TEST_CASE("a forgotten `after` is noticed however the command spells the path") {
  Project project;
  const auto messages = [&](const std::string& run) {
    return project.messages(
        "[items.s]\nlist = ['a']\n[steps.one]\neach = 's'\nrun = 'x'\n"
        "outputs = ['out/$s.txt', 'index/${s}']\n[steps.two]\neach = 's'\nrun = '''" +
        run + "\n'''");
  };
  for (const char* run : {R"(cat "out/${s}.txt")", R"(cat out/"$s".txt)", "tool $PWD/out/$s.txt",
                          "wc < out/$s.txt", "cat out/*.txt", "cat index/$s/stats"}) {
    CAPTURE(run);
    CHECK(contains(messages(run), "does not wait for `one`"));
  }
  for (const char* run : {"x # out/$s.txt", R"(echo "it is in out/$s.txt")", "cd raw && cat out/$s.txt",
                          "mkdir -p out/", "cat out/*.csv *.txt"}) {
    CAPTURE(run);
    CHECK(messages(run).empty());
  }
  CHECK(contains(messages("xargs cat < $PACKRUN_INPUTS"), "only a step with `after` has"));
}

TEST_CASE("steps that write beside their inputs, or name a later step's output, need no `after`") {
  Project project;
  project.write("data/x", "");
  CHECK(project
            .messages("[steps]\na = { run = 'x', inputs = 'data', outputs = 'data/a' }\n"
                      "b = { run = 'x', inputs = 'data', outputs = 'data/b' }\n"
                      "c = { run = 'rm -f data/d; echo done', after = ['a', 'b'], inputs = 'data' }\n"
                      "d = { run = 'x', after = 'c', outputs = 'data/d' }\n"
                      "e = { run = 'x', outputs = 'done' }")
            .empty());
}

TEST_CASE("an input that only the step itself or a later one writes in must exist") {
  Project project;
  for (const char* steps :
       {"a = { run = 'x', inputs = 'data', outputs = 'data/a' }",
        "a = { run = 'x', inputs = 'data' }\nb = { run = 'x', after = 'a', outputs = 'data/b' }"}) {
    CAPTURE(steps);
    CHECK(contains(project.messages(std::string("[steps]\n") + steps), "the input 'data' does not exist"));
  }
  const std::string messages =
      project.messages("[steps]\na = { run = 'x', outputs = 'data/a' }\nb = { run = 'x', inputs = 'data' }");
  CHECK(contains(messages, "does not wait for `a`"));
  CHECK_FALSE(contains(messages, "does not exist"));
}

TEST_CASE("all problems are reported at once, in the order of their lines") {
  Project project;
  const std::string messages =
      project.messages("[steps.a]\nrun = 'x'\nmemory = 32\ncpu = 1\n[items.s]\nglob = 'none*'");
  CAPTURE(messages);
  CHECK(messages.find("study.toml:3:") < messages.find("study.toml:4:"));
  CHECK(messages.find("study.toml:4:") < messages.find("study.toml:6:"));
  CHECK(contains(messages, "study.toml:6:"));
}

TEST_CASE("variables that a command sets itself draw no warning") {
  Project project;
  CHECK(project
            .messages(
                "setup = 'export samples=1'\n[items.sample]\nlist = 'x'\n[steps.a]\neach = 'sample'\nrun = "
                "'''\n"
                "# $sampel\nsample_dir=x; for sample2 in a; do echo $sample2 $sample_dir $samples; done'''")
            .empty());
}

TEST_CASE("--set overrides a value in place, so that later values see it") {
  Project project;
  project.options.overrides = {{"DATA", "/new"}, {"DATTA", "x"}};
  const Workflow workflow = project.load("[env]\nDATA = '/old'\nIN = '$DATA/in'\n[steps.a]\nrun = 'true'");
  CHECK(workflow.environment.at("IN") == "/new/in");
  ExpectedMessage{"", "--set: warning", "DATTA", "did you mean `DATA`?"}.check(
      project.printed(project.warnings));
}

TEST_CASE("an unset name stops loading only where an item source needs it") {
  Project project;
  const std::string head = "[env]\nTMP = '$SLURM_TMPDIR/x'\n[steps.a]\nrun = 'true'\n";
  const Workflow workflow = project.load(head);
  const auto unset = [&](const Workflow& loaded, const Environment& environment) {
    return project.printed(find_unset_names(loaded, environment, Severity::error));
  };
  ExpectedMessage{"", "study.toml:2: error", "$SLURM_TMPDIR", "export it"}.check(unset(workflow, {}));
  CHECK(unset(workflow, {{"SLURM_TMPDIR", "/t"}}).empty());
  ExpectedMessage{"", "study.toml:3: error", "$PACKRUN_SCRATCH", "scratch = true"}.check(
      unset(project.load("[steps.a]\nrun = 'x'\nworkdir = '$PACKRUN_SCRATCH'"), {}));
  ExpectedMessage{"", "study.toml:2: error", "$s", "step's `env`"}.check(
      unset(project.load("[env]\nOUT = 'out/$s'\n[items.s]\nlist = 'x'\n[steps.a]\nrun = 'x'"), {}));
  for (const char* later : {"", "\nafter = 'a'"}) {
    CHECK(contains(project.messages(head + "[items.s]\nglob = '$TMP/*'" + later),
                   "study.toml:6: error: [items.s]: $TMP needs $SLURM_TMPDIR"));
  }
}

TEST_CASE("resources come from columns, and a bad cell is found before anything runs") {
  Project project;
  const std::string text =
      "[items.s]\ntable = 't.csv'\n[steps.a]\neach = 's'\nrun = 'f $s_age'\nmemory = '${s_gb}G'\ncpus = "
      "'$s_cores'";
  project.write("t.csv", "id,gb,cores,age\na,2,1,30\nb,0.5,4.0,40\n");
  const Workflow workflow = project.load(text);
  const DeclaredResources resources =
      declared_resources(workflow, workflow.steps.at(0), Project::variables_of(workflow.sets.at(0).items, 1));
  CHECK((resources.memory == mib(512) && resources.cpus == 4));
  CHECK(is_incidental(workflow, "s_gb"));
  CHECK_FALSE(is_incidental(workflow, "s_age"));
  CHECK_FALSE(is_incidental(workflow, "s"));

  project.write("t.csv", "id,gb,cores,age\na,2,1,30\nb,n/a,4,40\n");
  ExpectedMessage{"", "study.toml:6: error", "for the item 'b': 'n/aG' is not a size", "512M"}.check(
      project.messages(text));
  ExpectedMessage{"", "study.toml:6: error", "'2' has no unit", R"(memory = "${s_gb}G")"}.check(
      project.messages(text.substr(0, text.find("memory")) + "memory = '$s_gb'"));
}

TEST_CASE("a workflow saved on Windows reads the same") {
  Project project;
  const Workflow workflow = project.load("\xEF\xBB\xBF[steps.a]\r\nrun = '''\r\none\r\ntwo\r\n'''\r\n");
  CHECK(workflow.steps.at(0).command.run == "one\ntwo\n");
}

TEST_CASE("a site file holds a [job] table and nothing else") {
  const Project project;
  CHECK(load_site(project.write("site.toml", "[job]\naccount = 'x'")).at("account").values == Strings{"x"});
  CHECK_THROWS_AS(load_site(project.write("site.toml", "[env]\nA = 'x'")), UserError);
  CHECK_THROWS_AS(load_site(project.write("site.toml", "")), UserError);
  CHECK_THROWS_AS(load_site(project / "absent.toml"), UserError);
}

TEST_CASE("sizes past the stated limits are refused before the work is done") {
  Project project;
  const std::string sets =
      "[items.a]\nrange = '1-1000'\n[items.b]\nrange = '1-1000'\n[items.c]\nrange = '1-1000'\n";
  ExpectedMessage{"", "study.toml:8: error", "200000000 tasks, with 1000 x 1000 x 1000", "split"}.check(
      project.messages(sets + "[steps.x]\neach = ['a', 'b', 'c']\nrun = 'true'"));

  std::string many = "[steps.x]\nrun = 'true'\neach = [";
  std::string tables;
  for (char name = 'a'; name <= 'p'; ++name) {  // 16 to the 16th is 0 in 64 bits.
    many += std::string("'") + name + "',";
    tables += std::string("[items.") + name + "]\nrange = '1-16'\n";
  }
  ExpectedMessage{"", "study.toml:3: error", "200000000 tasks", "split"}.check(
      project.messages(many + "]\n" + tables));

  std::string doubling = "[env]\nV0 = 'xxxxxxxx'\n";
  for (int i = 1; i < 60; ++i) {
    doubling += "V" + std::to_string(i) + " = '" + repeated("$V" + std::to_string(i - 1), 2) + "'\n";
  }
  ExpectedMessage{"", "study.toml:1: error", "limit of 100000 bytes", "file"}.check(
      project.messages(doubling + "[steps.x]\nrun = 'true'"));

  std::filesystem::resize_file(project.write("huge.txt", ""), std::uintmax_t{2} << 30U);
  CHECK(contains(project.set_messages("lines = 'huge.txt'"), "it holds 2G, and the limit is 1G"));
}

TEST_CASE("the reference names every key") {
  const std::string page = read_file(PACKRUN_SOURCE_DIR "/docs/workflow.md").value_or("");
  for (const auto kind :
       {TableKind::top, TableKind::items, TableKind::chunks, TableKind::step, TableKind::named_job}) {
    for (const auto& key : keys_of(kind)) {
      CAPTURE(key);
      CHECK((contains(page, "`" + key + "`") || contains(page, "`[" + key)));
    }
  }
}

TEST_CASE("the program holds the templates as they are in workflows/, and they load with no warning") {
  Project project;
  project.write("data/sub-01/anat/T1w.nii", "");
  project.write("data/sample.txt", "");
  project.write("process_data.sh", "");
  Strings names;
  for (const auto& built_in : templates()) {
    names.emplace_back(built_in.name);
    CAPTURE(names.back());
    CHECK(read_file(PACKRUN_SOURCE_DIR "/workflows/" + names.back() + ".toml") == built_in.text);
    CHECK(project.printed(find_unset_names(project.load(built_in.text), {}, Severity::error)).empty());
    CHECK(project.printed(project.warnings).empty());
  }
  CHECK(names == Strings{"bids-app", "chunks", "gpu-sweep", "sct", "workflow"});
}
