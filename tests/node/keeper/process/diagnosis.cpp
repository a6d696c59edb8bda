#include "node/keeper/process/diagnosis.h"

#include <csignal>

#include "node/memory_fixture.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;

TEST_CASE("a failed allocation is known by the end of the log") {
  const auto ending = [](const std::string& log) {
    const auto error = node::find_allocation_error(log);
    return error ? error->ending : protocol::Ending::failed;
  };
  for (const char* log :
       {"Traceback:\n  File x\nMemoryError\n",
        "numpy.core._exceptions._ArrayMemoryError: Unable to allocate 7.28 TiB\n",
        "terminate called after throwing\n  what():  std::bad_alloc\nbash: line 1: 7 Aborted\n",
        "Error: cannot allocate vector of size 7.5 Gb\nExecution halted\n",
        "java.lang.OutOfMemoryError: Java heap space\n\tat a\n\tat b\n\tat c\n\tat d\n"}) {
    CAPTURE(log);
    CHECK(ending(log) == protocol::Ending::allocation_failed);
  }
  for (const char* log :
       {"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB\n",
        "RuntimeError: CUDA error: out of memory\nadvice\nmore advice\nand more\n\n",
        "cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 107,374,182,400 bytes\n",
        "CUDARuntimeError: cudaErrorMemoryAllocation: out of memory\n"}) {
    CAPTURE(log);
    CHECK(ending(log) == protocol::Ending::gpu_memory_failed);
  }
  CHECK(ending("MemoryError, so going on in pieces\npiece 1\npiece 2\nKeyError: 'age'\n") ==
        protocol::Ending::failed);
  CHECK(ending("") == protocol::Ending::failed);

  NodeFixture fixture;
  python_step(fixture, "bytearray(1 << 60)").finally = "seq 10";
  fixture.step("echo MemoryError");
  CHECK(fixture.run().ending == protocol::Ending::allocation_failed);
  CHECK(fixture.await<report::Ended>().reason == "exit status 1: MemoryError");
  CHECK(fixture.run(fixture.task(1)).ending == protocol::Ending::done);
}

TEST_CASE("a failure says how the command ended") {
  NodeFixture fixture;
  for (const char* run :
       {"exit 3", "kill -SEGV $$", "no-such-program x", "false | true", "echo $unset_name"}) {
    fixture.step(run);
  }
  CHECK(fixture.run(fixture.task(0)).reason == "exit status 3");
  const auto killed = fixture.run(fixture.task(1));
  CHECK(killed.reason == "killed by SIGSEGV");
  CHECK(killed.exit_code == 128 + SIGSEGV);
  const auto missing = fixture.task(2);
  CHECK(fixture.run(missing).reason == "exit status 127 (command not found)");
  CHECK(contains(fixture.log_of(missing), "no-such-program: command not found"));
  CHECK(fixture.run(fixture.task(3)).ending == protocol::Ending::failed);
  CHECK(fixture.run(fixture.task(4)).ending == protocol::Ending::failed);
}

TEST_CASE("a failed fork is told from other uses of the same error") {
  CHECK(ends_in_failed_fork("bash: fork: retry: Resource temporarily unavailable\n"));
  CHECK(ends_in_failed_fork(
      "    self.pid = os.fork()\nBlockingIOError: [Errno 11] Resource temporarily unavailable\n"));
  CHECK(ends_in_failed_fork("libgomp: Thread creation failed: Resource temporarily unavailable\n"));
  CHECK(ends_in_failed_fork("RuntimeError: can't start new thread\n"));
  CHECK_FALSE(ends_in_failed_fork(
      "unable to lock file, errno = 11, error message = 'Resource temporarily unavailable'\n"));
}
