#include "node/keeper/memory/new_files.h"

#include <catch2/catch.hpp>
#include <thread>

#include "node/node_fixture.h"

using namespace packrun;
using namespace packrun::node;

TEST_CASE("without times of birth, a file is new only if the top of its path is") {
  const TempDir shm;
  for (const char* name : {"changed", "folder/untouched"}) shm.write(name, "old");
  std::this_thread::sleep_for(20ms);  // Files are dated by a coarse clock.
  NewFiles files(shm.path(), false);
  files.mark();
  for (const char* name : {"changed", "folder/added", "added", "other/added"}) shm.write(name, "new");

  CHECK(files.age_of(shm / "changed") == NewFiles::Age::older);
  CHECK(files.age_of(shm / "folder/untouched") == NewFiles::Age::older);
  CHECK(files.age_of(shm / "folder/added") == NewFiles::Age::unknown);
  CHECK(files.age_of(shm / "added") == NewFiles::Age::newer);
  CHECK(files.age_of(shm / "other/added") == NewFiles::Age::newer);
  files.mark();
  CHECK(files.age_of(shm / "added") == NewFiles::Age::older);
}
