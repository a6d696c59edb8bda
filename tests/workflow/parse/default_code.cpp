#include <fmt/core.h>

#include "packrun/base/text.h"
#include "packrun/workflow/load.h"
#include "support/catch.h"

namespace packrun::workflow {
namespace {

TEST_CASE("the default code is the scripts that `run` starts, and not the files that they are given") {
  const auto [run, scripts] = GENERATE(table<std::string, std::string>({
      {"./fit.sh data/a.txt > out/a.txt", "fit.sh"},
      {"python3 -u -W ignore fit.py other.py", "fit.py"},
      {"Rscript --vanilla r/fit.R && bash -eo pipefail 'b c.sh'", "r/fit.R|b c.sh"},
      {"A=1 timeout 5 nice -n 3 ./a 2>&1 | awk -f f.awk", "a|f.awk"},
      {"mpirun -n $PACKRUN_CPUS ./solver in/x", "solver"},
      {"apptainer exec --bind ./data:/d ./app.sif python fit.py", "fit.py"},
      {"conda run -n env python -m pkg.fit", "pkg/fit.py|pkg/fit/__main__.py"},
      {"cd sub; for i in 1 2; do . ../lib.sh; x=\"$(./get $i)\"; done", "sub/../lib.sh|sub/get"},
      {"bash -c './inner.sh $1' -- x", "inner.sh"},
      {"$TRAIN --lr 1; \"$TOOLS/fit_$m.sh\"", "train.py|$TOOLS/fit_$m.sh"},
      {"python < fit.py; R CMD BATCH b.R", "fit.py|b.R"},
      {"cat ./a.txt; timeout 5 cat ./b.txt # ./c.sh", ""},
      {"python -c 'print(1)' a.py; python - b.py <<'END'\n./c.sh\nEND", ""},
      {"echo $(((n - 1) / 2))", ""},
      {"cc -o a a.c; ./a; echo x > b.sh; sh b.sh", ""},
  }));
  CAPTURE(run);
  const std::string text =
      fmt::format("[env]\nTRAIN = 'python train.py'\n[steps.a]\nrun = {}\n", json_quote(run));
  Diagnostics warnings;
  const Workflow workflow = load_workflow("/study.toml", {.text = text}, warnings);
  CHECK(join(workflow.steps.front().command.code, "|") == scripts);
}

}  // namespace
}  // namespace packrun::workflow
