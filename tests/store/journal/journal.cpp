#include "packrun/store/journal.h"

#include <atomic>
#include <filesystem>
#include <thread>

#include "store/support.h"
#include "support/catch.h"
#include "support/memory_disk.h"
#include "support/temp_dir.h"

namespace packrun::store::testing {
namespace {

constexpr RunId kRun{1};
constexpr const char* kJournal = "journals/0000000000000001.journal";
using Strings = std::vector<std::string>;

/// The items of the journal's Ended records, joined.
std::string items_in(Disk& disk, Diagnostics& damage, std::uint64_t* offset = nullptr) {
  std::string items;
  const auto note = [&](Record&& record) { items += std::get<record::Ended>(record).start.item; };
  const std::uint64_t end = read_journal(disk, kRun, offset == nullptr ? 0 : *offset, note, damage);
  if (offset != nullptr) *offset = end;
  return items;
}

std::string journal_of(std::string_view items) {
  const auto disk = MemoryFileSystem().mount();
  std::vector<Record> records;
  for (const char item : items) records.emplace_back(done(1, {item}));
  write_journal(*disk, 1, records);
  return whole_file(*disk, kJournal);
}

void check_disk_contract(Disk& disk) {
  CHECK(disk.list("a").empty());
  CHECK_FALSE(disk.read("a/one", 0, 9));
  const auto file = disk.create("a/one");
  file->append("hello");
  file->sync();
  file->close();
  CHECK_THROWS_AS(disk.create("a/one"), SaveError);
  CHECK(disk.read("a/one", 1, 3) == "ell");
  CHECK(disk.read("a/one", 3, 99) == "lo");
  CHECK(disk.read("a/one", 99, 1) == "");

  disk.create("a/two")->append("other");
  CHECK(disk.link("a/one", "b/claim"));
  CHECK_FALSE(disk.link("a/two", "b/claim"));
  // As when NFS repeats a request whose answer was lost.
  CHECK(disk.link("a/one", "b/claim"));
  CHECK_THROWS_AS(disk.link("a/missing", "b/new"), SaveError);

  disk.rename("a/two", "a/one");
  disk.sync_folder("a");
  CHECK(whole_file(disk, "a/one") == "other");
  CHECK(whole_file(disk, "b/claim") == "hello");
  CHECK(disk.list("a") == Strings{"one"});
  CHECK(disk.list("") == Strings{"a", "b"});
  disk.remove("a/one");
  disk.remove("a/one");
  CHECK(disk.list("a").empty());
}

TEST_CASE("the real disk and the one in memory keep the same promises") {
  const TempDir folder;
  const auto real = real_disk(folder / "deep/state");
  CHECK(load_history(*real).runs.empty());
  CHECK(std::filesystem::is_empty(folder.path()));
  check_disk_contract(*real);
  check_disk_contract(*MemoryFileSystem().mount());
}

TEST_CASE("a state folder that is a file is an error that names it") {
  const TempDir folder;
  const auto disk = real_disk(folder.write("state", "text"));
  std::string message;
  try {
    (void)disk->list("journals");
  } catch (const SaveError& error) {
    message = error.what();
  }
  CHECK(message == "cannot list " + folder / "state/journals: Not a directory");
}

TEST_CASE("another host's writes show late, but a race for a name is decided at once") {
  MemoryFileSystem shared;
  const auto a = shared.mount("a");
  const auto b = shared.mount("b");
  shared.set_delay(Duration{10});
  const auto file = a->create("mine");
  file->append("early");
  b->create("yours");
  CHECK(a->link("mine", "claim"));
  CHECK_FALSE(b->link("yours", "claim"));
  CHECK(b->list("") == Strings{"yours"});

  shared.set_time(Instant{Duration{10}});
  file->append(" late");
  CHECK(whole_file(*b, "claim") == "early");
  shared.crash("a");
  CHECK(whole_file(*a, "mine") == "early");
  CHECK_THROWS_AS(file->append("more"), SaveError);
}

TEST_CASE("a crash loses a file whose folder was never synced") {
  MemoryFileSystem shared;
  const auto disk = shared.mount();
  disk->create("a/kept")->sync();
  disk->sync_folder("a");
  disk->create("a/lost")->sync();
  shared.crash("");
  CHECK(disk->list("a") == Strings{"kept"});
}

TEST_CASE("values are encoded as the format says, and cut ones are refused") {
  CHECK(encode(std::uint32_t{300}) == "\xac\x02");
  CHECK(encode(std::int32_t{-2}) == "\x03");
  CHECK(encode(std::optional<std::string>("ab")) ==
        "\x01\x02"
        "ab");
  for (const auto number :
       {std::numeric_limits<std::int64_t>::min(), std::numeric_limits<std::int64_t>::max()}) {
    CHECK(decode<std::int64_t>(encode(number)) == number);
  }
  for (const Record& record : RandomJournals(3, 2).of_run(1)) {
    const std::string bytes = encode(record);
    CHECK(encode(decode<Record>(bytes).value_or(record::Planned{})) == bytes);
    CHECK_FALSE(decode<Record>(bytes.substr(0, bytes.size() - 1)));
    CHECK_FALSE(decode<Record>(bytes + "x"));
  }
  CHECK_FALSE(decode<Record>("\x7f"));
  CHECK_FALSE(decode<Strings>("\xff\xff\xff\xff\x7f"));
}

namespace {

struct Older {
  std::string name;
  PACKRUN_RECORD(name)
};
struct Newer {
  std::string name;
  int count = 7;
  PACKRUN_RECORD(name, kSinceFormat2, count)
};

}  // namespace

TEST_CASE("a record may gain fields that its reader, or its writer, does not know") {
  const std::string name(GENERATE(3, 300), 'x');
  const auto by_older = decode<std::pair<Older, int>>(encode(std::pair(Newer{name, 1}, 5))).value();
  CHECK((by_older.first.name == name && by_older.second == 5));
  const auto by_newer = decode<std::pair<Newer, int>>(encode(std::pair(Older{name}, 5))).value();
  CHECK((by_newer.first.name == name && by_newer.first.count == 7 && by_newer.second == 5));
  const auto of_format1 =
      decode<std::pair<Newer, int>>(encode(std::pair(name, 5)), RecordLayout::format1).value();
  CHECK((of_format1.first.name == name && of_format1.first.count == 7 && of_format1.second == 5));
}

TEST_CASE("a reader takes up where it stopped") {
  const auto disk = MemoryFileSystem().mount();
  JournalWriter writer(*disk, kRun);
  Diagnostics damage;
  std::uint64_t offset = 0;
  writer.append(done(1, "a"));
  CHECK(writer.buffered() > 0);
  CHECK(list_journals(*disk).empty());

  const std::uint64_t length = writer.flush();
  CHECK(writer.buffered() == 0);
  CHECK(writer.flush() == length);
  CHECK(items_in(*disk, damage, &offset) == "a");
  CHECK(offset == length);

  const std::string long_item(3 << 20, 'b');
  writer.append(done(1, long_item));
  writer.close();
  CHECK((items_in(*disk, damage, &offset) == long_item));
  CHECK(items_in(*disk, damage, &offset).empty());
  CHECK(damage.empty());

  disk->create("journals/0000000000000002.journal~");
  disk->create("journals/notes");
  CHECK(list_journals(*disk) == std::vector{kRun});
}

TEST_CASE("one thread appends while another flushes", "[threads]") {
  const auto disk = MemoryFileSystem().mount();
  JournalWriter writer(*disk, kRun);
  std::atomic<bool> finished = false;
  std::thread flusher([&] {
    while (!finished) writer.flush();
  });
  std::string expected;
  for (int i = 0; i < 3000; ++i) {
    writer.append(done(1, std::to_string(i)));
    expected += std::to_string(i);
  }
  finished = true;
  flusher.join();
  writer.close();
  Diagnostics damage;
  CHECK((items_in(*disk, damage) == expected));
}

TEST_CASE("a journal cut anywhere gives its whole records quietly, and the rest once they arrive") {
  const std::string bytes = journal_of("abc");
  const auto disk = MemoryFileSystem().mount();
  for (std::size_t length = 0; length <= bytes.size(); ++length) {
    CAPTURE(length);
    Diagnostics damage;
    std::uint64_t offset = 0;
    replace_file(*disk, kJournal, bytes.substr(0, length));
    const std::string early = items_in(*disk, damage, &offset);
    replace_file(*disk, kJournal, bytes);
    CHECK(early + items_in(*disk, damage, &offset) == "abc");
    CHECK(damage.empty());
  }
}

TEST_CASE("a hole in a write that is still arriving is not skipped") {
  constexpr std::size_t kLastMark = 12;
  const std::string bytes = journal_of("abc");
  const auto disk = MemoryFileSystem().mount();
  replace_file(*disk, kJournal,
               bytes.substr(0, bytes.size() - kLastMark).replace(bytes.size() / 2, 20, 20, '\0'));
  Diagnostics damage;
  std::uint64_t offset = 0;
  CHECK(items_in(*disk, damage, &offset) == "a");
  replace_file(*disk, kJournal, bytes);
  CHECK(items_in(*disk, damage, &offset) == "bc");
  CHECK(damage.empty());
}

TEST_CASE("a wrong byte anywhere costs at most its record, and is reported by file") {
  constexpr std::size_t kLastMark = 12;
  const std::string bytes = journal_of("abc");
  const auto disk = MemoryFileSystem().mount();
  for (std::size_t place = 0; place < bytes.size() - kLastMark; ++place) {
    CAPTURE(place);
    std::string damaged = bytes;
    damaged[place] ^= 0x10;
    replace_file(*disk, kJournal, damaged);
    Diagnostics damage;
    const std::string items = items_in(*disk, damage);
    CHECK((items == "abc" || items == "bc" || items == "ac" || items == "ab"));
    REQUIRE(damage.size() == 1);
    CHECK(damage[0].file == disk->full_path(kJournal));
  }
}

TEST_CASE("a record's text is never taken for records") {
  const auto disk = MemoryFileSystem().mount();
  write_journal(*disk, 1, {done(1, journal_of("xyz")), done(1, "a")});
  std::string bytes = whole_file(*disk, kJournal);
  bytes[30] ^= 1;  // In the head of the first record.
  replace_file(*disk, kJournal, bytes);
  Diagnostics damage;
  CHECK(items_in(*disk, damage) == "a");
}

TEST_CASE("a journal of a newer format is refused") {
  std::string bytes = journal_of("a");
  bytes[8] = kFormatVersion + 1;
  const Hash checksum = hash_text(bytes.substr(0, 12), 1);
  for (std::size_t i = 0; i < 4; ++i) bytes[12 + i] = static_cast<char>(checksum >> (8 * i));
  const auto disk = MemoryFileSystem().mount();
  replace_file(*disk, kJournal, bytes);
  CHECK_THROWS_AS(load_history(*disk), UserError);
  CHECK_THROWS_AS(compact_checkpoint(*disk), UserError);
  CHECK(disk->list("") == Strings{"journals"});
}

TEST_CASE("whichever operation fails before a crash, what was flushed is kept and nothing follows a gap") {
  const std::uint64_t seed = GENERATE(0, 1, 2, 3, 4, 5, 6, 7, 8, 9);
  for (int step = 1;; ++step) {
    CAPTURE(seed, step);
    MemoryFileSystem shared;
    const auto disk = shared.mount();
    JournalWriter writer(*disk, kRun);
    std::string flushed;
    disk->fail_at_operation(step);
    try {
      for (const std::string batch : {"abc", "def", "ghi"}) {
        for (const char item : batch) writer.append(done(1, {item}));
        writer.flush();
        flushed += batch;
      }
      writer.close();
      CHECK_FALSE(disk->fault_reached());
    } catch (const SaveError&) {
      writer.append(done(1, "!"));
      CHECK_THROWS_AS(writer.flush(), SaveError);
    }
    shared.crash("", seed);

    Diagnostics damage;
    const std::string found = items_in(*disk, damage);
    CHECK(found.starts_with(flushed));
    CHECK(std::string("abcdefghi").starts_with(found));
    // A hole in the very first bytes cannot be told from a damaged header.
    CHECK((damage.empty() || flushed.empty()));
    if (!disk->fault_reached()) {
      REQUIRE(step > 9);
      break;
    }
  }
}

}  // namespace
}  // namespace packrun::store::testing
