#include "packrun/import/import.h"

#include <random>

#include "support/project.h"

using namespace packrun;
using namespace packrun::import;
using namespace std::chrono_literals;

namespace {

/// Imports a file, and loads the workflow that comes out.
class Importer : public Project {
 public:
  std::string notes;

  workflow::Workflow from(const std::string& text, const std::string& array = "") {
    const Imported imported = import_workflow(write("job.sh", text), array);
    notes = printed(imported.notes);
    CAPTURE(imported.workflow);
    workflow::Workflow workflow = load(imported.workflow);
    CHECK(printed(warnings).empty());
    return workflow;
  }

  workflow::Step step_from(const std::string& directives) {
    return from(directives + "\necho $SLURM_ARRAY_TASK_ID $PBS_ARRAY_INDEX\n", "1-2").steps.at(0);
  }

  std::string complaints_about(const std::string& text) {
    try {
      from(text);
    } catch (const UserError& error) {
      return printed(error.diagnostics());
    }
    return notes;
  }
};

}  // namespace

TEST_CASE("a Slurm array keeps its range, cap, resources, account and queue") {
  Importer importer;
  const workflow::Workflow workflow = importer.from(R"(#!/bin/bash -l
#SBATCH --job-name="my fit" -A lab   # a comment
#SBATCH --array=01-10:4,20%3
##SBATCH --mem=1T
#SBATCH -c4 --mem-per-cpu 1500 --gres=gpu:v100:2
#SBATCH -t 1-12 --part=gpu --qos long
#SBATCH --output=logs/%x_%a.out --export=ALL,MODE=$fast

fit "$SLURM_ARRAY_TASK_ID" "$SLURM_TMPDIR" "out-$SLURM_JOB_ID"
)");
  CHECK(importer.notes.empty());
  CHECK(workflow.name == "my fit");
  CHECK(Project::ids_of(workflow.sets.at(0).items) == Strings{"1", "5", "9", "20"});
  CHECK(workflow.limits.at(0).count == 3);
  const workflow::Step& step = workflow.steps.at(0);
  CHECK(step.uses.size() == 1);
  CHECK((step.resources.cpus == 4 && step.resources.memory == mib(6000) && step.resources.gpus == 2));
  CHECK(step.resources.timeout == 36h);
  CHECK(step.command.log == "logs/my fit_${index}.out");
  CHECK(contains(step.command.run, "exec /bin/bash -l "));
  CHECK(step.command.scratch);
  const auto variable = [&](const char* name) { return lookup(step.command.env, name).value_or("unset"); };
  CHECK(variable("SLURM_ARRAY_TASK_ID") == "$index");
  CHECK(variable("SLURM_ARRAY_TASK_COUNT") == "4");
  CHECK(variable("SLURM_ARRAY_TASK_MAX") == "20");
  CHECK(variable("SLURM_TMPDIR") == "$PACKRUN_SCRATCH");
  CHECK(variable("SLURM_JOB_ID").ends_with("${index}"));
  CHECK(variable("MODE") == "$$fast");
  const auto setting = [&](const char* key) { return workflow.job.at(key).values.at(0); };
  CHECK(Strings{setting("scheduler"), setting("account"), setting("queue"), setting("gpu_type"),
                setting("directives")} == Strings{"slurm", "lab", "gpu", "v100", "--qos=long"});
}

TEST_CASE("a PBS or Torque array keeps the same") {
  Importer importer;
  const workflow::Workflow pbs = importer.from(
      "#PBS -J 2-6:2%2\n#PBS -l select=1:ncpus=8:mem=16gb:ngpus=1\n#PBS -l walltime=01:30:00 -q long -A lab\n"
      "#PBS -j oe\n#PBS -o out.^array_index^\ncd $PBS_O_WORKDIR\nfit $PBS_ARRAY_INDEX\n");
  CHECK(importer.notes.empty());
  CHECK(Project::ids_of(pbs.sets.at(0).items) == Strings{"2", "4", "6"});
  CHECK(pbs.limits.at(0).count == 2);
  const workflow::DeclaredResources& resources = pbs.steps.at(0).resources;
  CHECK((resources.cpus == 8 && resources.memory == gib(16) && resources.gpus == 1 &&
         resources.timeout == 90min));
  CHECK(pbs.steps.at(0).command.log == "out.${index}");
  CHECK(pbs.job.at("scheduler").values == Strings{"pbs"});
  CHECK(pbs.job.at("queue").values == Strings{"long"});

  const workflow::Workflow torque =
      importer.from("#PBS -t 1,7\n#PBS -l nodes=1:ppn=4,pmem=2gb\n#PBS -o out\nfit $PBS_ARRAYID\n");
  CHECK(importer.notes.empty());
  CHECK((torque.steps.at(0).resources.cpus == 4 && torque.steps.at(0).resources.memory == gib(8)));
  CHECK(lookup(torque.steps.at(0).command.env, "PBS_ARRAYID") == "$index");
  CHECK(torque.steps.at(0).command.log == "out-${index}");
  CHECK(torque.job.at("scheduler").values == Strings{"torque"});
}

TEST_CASE("numbers in directives mean what they mean to their own scheduler") {
  Importer importer;
  CHECK(importer.step_from("#SBATCH -t 30").resources.timeout == 30min);
  CHECK(importer.step_from("#PBS -l walltime=30").resources.timeout == 30s);
  CHECK(importer.step_from("#SBATCH -t 10:30").resources.timeout == 11min);
  CHECK(importer.step_from("#PBS -l walltime=10:30").resources.timeout == 630s);
  CHECK(importer.step_from("#PBS -l walltime=1:00:00:00").resources.timeout == 24h);
  CHECK_FALSE(importer.step_from("#SBATCH --time=UNLIMITED").resources.timeout);
  CHECK(importer.step_from("#SBATCH --mem=4096").resources.memory == gib(4));
  CHECK(importer.step_from("#PBS -l mem=2097152").resources.memory == mib(2));
  CHECK(importer.step_from("#SBATCH -c 2\n#SBATCH -c 3").resources.cpus == 3);
  CHECK(importer.step_from("#PBS -l ncpus=2\n#PBS -l ncpus=3").resources.cpus == 2);
  const workflow::DeclaredResources resources =
      importer.step_from("#SBATCH -n 2 --gpus-per-task=1 --cpus-per-gpu=3 --mem-per-gpu=5G").resources;
  CHECK((resources.gpus == 2 && resources.cpus == 6 && resources.memory == gib(10)));
}

TEST_CASE("what cannot be carried over is named, with its line") {
  const std::string slurm = "#SBATCH -a 1-3\n";
  const std::string body = "\nfit $SLURM_ARRAY_TASK_ID\n";
  const std::string warns = "job.sh:2: warning";
  const std::string fails = "job.sh:2: error";
  const std::vector<ExpectedMessage> cases{
      {slurm + "#SBATCH --dependency=afterok:7" + body, warns, "'--dependency=afterok:7'", "`after`"},
      {slurm + "#SBATCH -L matlab:1" + body, warns, "'-L matlab:1'", "[limits]"},
      {slurm + "#SBATCH --nodes=2" + body, warns, "'--nodes=2'", "one node"},
      {slurm + "#SBATCH --mem=0" + body, warns, "'--mem=0'", "whole node"},
      {slurm + "#SBATCH --gres=lscratch:10" + body, warns, "lscratch", "`directives`"},
      {slurm + "#SBATCH --novel" + body, warns, "'--novel'", "`directives`"},
      {slurm + "#SBATCH -o all.log" + body, warns, "share", "packrun log"},
      {slurm + "#SBATCH -e %a.err" + body, warns, "'-e %a.err'", "one log"},
      {slurm + " #SBATCH -c 2" + body, warns, "ignored", "start of a line"},
      {"fit $SLURM_ARRAY_TASK_ID\n#SBATCH -c 2", "job.sh:1: error", "names no range", "--array 1-100"},
      {slurm + "srun fit" + body, warns, "`srun`", "exec srun"},
      {slurm + "mpirun fit" + body, warns, "`mpirun`", "-n 1"},
      {slurm + "sbatch next.sh" + body, warns, "`sbatch`", "remove"},
      {slurm + "echo $SLURM_RESTART_COUNT" + body, warns, "$SLURM_RESTART_COUNT", "`env`"},
      {slurm + "fit $SUBJCT\nSUBJECT=$SLURM_ARRAY_TASK_ID", warns, "$SUBJCT", "did you mean `$SUBJECT`?"},
      {slurm + "fit", "job.sh:1: warning", "never reads $SLURM_ARRAY_TASK_ID", "same work"},
      {slurm + "fit $SLURM_ARRAY_TASKID", fails, "$SLURM_ARRAY_TASKID, so every element",
       "`$SLURM_ARRAY_TASK_ID`"},
      {slurm + "fit ${SLURM_TASK_ID}", fails, "$SLURM_TASK_ID", "`$SLURM_ARRAY_TASK_ID`"},
      {"#PBS -J 1-3\nfit $PBS_ARRAY_IDX", fails, "$PBS_ARRAY_IDX", "`$PBS_ARRAY_INDEX`"},
      {"#SBATCH -a 1-3 -n 4\nsrun fit" + body, fails, "4 ranks", "mpirun -n 4"},
      {slurm + "#SBATCH --mem=lots" + body, fails, "'lots'", "size"},
      {slurm + "#SBATCH --time" + body, fails, "no value", "give it one"},
      {"#!/bin/sh\n#SBATCH --array=1-$N" + body, fails, "'1-$N' is not a range", "1-100"},
      {"#SBATCH -a 1-3\r" + body, "job.sh:1: error", "Windows line ends", "dos2unix"},
      {"#SBATCH -c 2\nfit", "job.sh: warning", "no array", "--array"},
      {"#PBS -J 1-3\n#PBS -l select=2:ncpus=4" + body, warns, "only one chunk", "one node"},
      {"#PBS -J 1-3\n#PBS -W depend=afterok:7" + body, warns, "'-W depend=afterok:7'", "`directives`"},
      {"#BSUB -J a[1-3]\nfit", "job.sh: error", "LSF", "Slurm and PBS"},
      {"a\ncd elsewhere\nb", fails, "'cd elsewhere'", "&&"},
      {"for i in 1 2; do a\ndone", fails, "'done'", "one whole command"},
      {"a &\nwait\nb", warns, "`wait`", "`after`"},
      {"# nothing\n", "job.sh: error", "no command", "each line"}};
  Importer importer;
  for (const auto& expected : cases) expected.check(importer.complaints_about(expected.input));
}

TEST_CASE("a file of commands stays the source, unless it needs rewriting") {
  Importer importer;
  const workflow::Workflow plain = importer.from("# jobs\r\nfit 'a b'\r\n\r\nfit c > c.out\r\n");
  CHECK(Project::ids_of(plain.sets.at(0).items) == Strings{"fit 'a b'", "fit c > c.out"});
  CHECK(contains(plain.text, "lines = "));

  const workflow::Workflow copied = importer.from("module load x\nfit a &\nfit \\\nb\nfit a\nwait\n");
  CHECK(Project::ids_of(copied.sets.at(0).items) == Strings{"fit a", "fit b", "fit a # copy 2"});
  CHECK(contains(copied.steps.at(0).command.run, "module load x\n"));
  CHECK(contains(importer.notes, "job.sh:5: warning: 'fit a' is repeated"));
}

TEST_CASE("a command is taken out of the background however its & is written") {
  const workflow::Workflow workflow =
      Importer().from("a > log 2>&1&\n(b) & # second\nc '&'\nd \\&\ne # &\nf & g\n");
  CHECK(Project::ids_of(workflow.sets.at(0).items) ==
        Strings{"a > log 2>&1", "(b)", "c '&'", "d \\&", "e # &", "f & g"});
}

TEST_CASE("random commands come through the printed workflow unchanged") {
  const Strings pieces{"'",  "'''",  "\"",   "\\",     "$", "${x}", "#",
                       "\t", "\x1b", "\x7f", "\u00E9", "]", " ",    ","};
  Importer importer;
  for (unsigned seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    std::string command = "echo ";
    for (auto length = random() % 8; length > 0; --length) command += pieces[random() % pieces.size()];
    command += "x";
    REQUIRE(Project::ids_of(importer.from("cd /\n" + command).sets.at(0).items) == Strings{command});
  }
}
