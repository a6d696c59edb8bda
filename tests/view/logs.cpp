#include "packrun/view/logs.h"

#include <sys/stat.h>

#include "story.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::view;
using namespace packrun::view::testing;

namespace {

std::string read_more(LogReader& reader, Story& story) {
  const Snapshot snapshot = story.look();
  std::string text;
  const bool found =
      reader.read_more(snapshot, find_task(snapshot, "work"), [&](std::string_view piece) { text += piece; });
  return found ? text : "(no log)";
}

record::AttemptStart launch_with(protocol::LogLocation log) {
  return {.generation = 1, .number = 1, .log = std::move(log)};
}

}  // namespace

TEST_CASE("a reader passes on what is new, and starts again with a new attempt's log") {
  Story story({{.name = "work"}});
  story.start();
  story.mark("work", {""});
  LogReader reader;
  CHECK(read_more(reader, story) == "(no log)");

  story.attempt({.step = "work", .ending = protocol::Ending::none, .log = "one\n"});
  CHECK(read_more(reader, story) == "one\n");
  story.folder().write("logs/work.log", "one\ntwo\n");
  CHECK(read_more(reader, story) == "two\n");
  CHECK(read_more(reader, story).empty());

  story.attempt({.step = "work", .ending = protocol::Ending::none, .log = "another and longer\n"});
  CHECK(read_more(reader, story) == "another and longer\n");
}

TEST_CASE("a packed log is only its own part of the file") {
  Story story({{.name = "work"}});
  story.start();
  story.folder().write("pack", "before|mine|after");
  story.write(record::Ended{.start = launch_with({protocol::LogLocation::Kind::packed, "pack", 7, 4}),
                            .ending = protocol::Ending::done,
                            .state = store::TaskState::done});
  LogReader reader;
  CHECK(read_more(reader, story) == "mine");
}

TEST_CASE("a log that is a pipe or has gone holds nobody up") {
  Story story({{.name = "work"}});
  story.start();
  story.write(record::Began{launch_with({protocol::LogLocation::Kind::file, "pipe"})});
  LogReader reader;
  CHECK(read_more(reader, story) == "(no log)");
  REQUIRE(mkfifo((story.folder() / "pipe").c_str(), 0600) == 0);
  CHECK(read_more(reader, story) == "(no log)");
}

TEST_CASE("the end of a long log starts at a whole line") {
  Story story({{.name = "work"}});
  story.start();
  story.attempt({.step = "work", .log = "first line\nsecond line\nthird\n"});
  const Snapshot snapshot = story.look();
  const LogTail tail = log_tail(snapshot, find_task(snapshot, "work"), 10);
  CHECK(tail.text == "third\n");
  CHECK(tail.cut);
}

TEST_CASE("cleaning gives the same text wherever the stream is cut") {
  const std::string text = "\x1b[1;31mred\x1b[0m\tcafé €😀\r\n10%\r20%\x1b[2J\x1b]0;title\x07\xc2\x9b\xff\x1b";
  for (std::size_t cut = 0; cut <= text.size(); ++cut) {
    CAPTURE(cut);
    LogCleaner cleaner;
    std::string cleaned = cleaner.clean(text.substr(0, cut));
    cleaned += cleaner.clean(text.substr(cut));
    CHECK(cleaned + cleaner.finish() ==
          "red\tcafé €😀\n10%\n20%\\x1b[2J\\x1b]0;title\\x07\\xc2\\x9b\\xff\\x1b");
  }
}
