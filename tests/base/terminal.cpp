#include "packrun/base/terminal.h"

#include "support/catch.h"

namespace packrun {
namespace {

TEST_CASE("a character takes the columns that a terminal gives it") {
  CHECK(display_width("sub-01") == 6);
  CHECK(display_width("é━─×·") == 5);
  CHECK(display_width("脊髄🧠🚀") == 8);
  CHECK(display_width("e\u0301") == 1);
}

TEST_CASE("clipping a line never splits a character") {
  CHECK(StyledLine("脊髄脊髄").clip(8).render(false) == "脊髄脊髄");
  CHECK(StyledLine("脊髄脊髄").clip(6).render(false) == "脊...");
}

TEST_CASE("wrapping indents later lines, and keeps a long word whole") {
  StyledLines lines;
  wrap(lines, StyledLine("Next: "), "one two three /a/very/long/path", 16);
  CHECK(render(lines, {}) == "Next: one two\n      three\n      /a/very/long/path\n");
}

}  // namespace
}  // namespace packrun
