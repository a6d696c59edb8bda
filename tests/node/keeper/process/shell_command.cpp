#include "node/keeper/process/shell_command.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include "node/node_fixture.h"
#include "packrun/base/text.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;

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
  NodeFixture fixture;
  fixture.step("cat /proc/self/stat");
  fixture.step("./bare \"$item\"");
  chmod(fixture.folder.write("bare", "echo \"got $1\"\n").c_str(), 0755);
  const auto direct = fixture.task(0), bare = fixture.task(1, "a b");
  fixture.run(direct);
  const std::string stat = fixture.log_of(direct);
  CHECK(fixture.read(fmt::format("/proc/{}/comm", words(stat).at(3))) == "packrun-keeper\n");
  fixture.run(bare);
  CHECK(fixture.log_of(bare) == "got a b\n");
}
