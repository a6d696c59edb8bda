#include "packrun/resume/file_examiner.h"

#include <mutex>
#include <set>
#include <thread>

#include "packrun/resume/staleness.h"
#include "support/catch.h"

namespace packrun::resume {
namespace {

/// Each look takes a millisecond, and a path that ends in `!` cannot be examined.
class SlowFiles final : public StudyFiles {
 public:
  FileState examine(const FileSet& files, ReadDepth depth) const override {
    std::this_thread::sleep_for(1ms);
    const std::scoped_lock lock(mutex_);
    looks.emplace(files.path, depth);
    threads.insert(std::this_thread::get_id());
    const bool fails = files.path.ends_with('!');
    return {.fingerprint = {.exists = !fails,
                            .unreadable = fails,
                            .status = 1,
                            .contents = depth == ReadDepth::none ? 0U : 2U},
            .error = fails ? files.path + ": Input/output error" : ""};
  }

  mutable std::multiset<std::pair<std::string, ReadDepth>> looks;
  mutable std::set<std::thread::id> threads;

 private:
  mutable std::mutex mutex_;
};

InspectedFile recorded(std::string path, Hash status, Hash contents, bool racy = false) {
  return {.watched = {.files = {std::move(path)}},
          .record = {.fingerprint = {.exists = true, .racy = racy, .status = status, .contents = contents}},
          .is_recorded = true};
}

TEST_CASE("slow files are examined side by side, each once, and unchanged ones are not read", "[threads]") {
  std::vector<Inspection> inspections;
  inspections.reserve(100);
  for (int task = 0; task < 100; ++task)
    inspections.push_back({{recorded("/shared", 1, 2), recorded("/own" + std::to_string(task), 1, 2)}});
  const SlowFiles files;
  FileExaminer examiner(files, "/");
  examiner.examine(inspections);
  examiner.examine(inspections);
  CHECK(files.looks.size() == 101);
  CHECK(files.threads.size() > 1);
  CHECK_FALSE(judge(inspections.back(), "/").reason);
}

TEST_CASE("an input that cannot be examined is a doubt, and hides no change of another") {
  std::vector<Inspection> inspections{{{recorded("/a!", 1, 2), recorded("/b", 1, 2)}},
                                      {{recorded("/a!", 1, 2), recorded("/b", 1, 3, /*racy=*/true)}}};
  const SlowFiles files;
  FileExaminer(files, "/").examine(inspections);
  const Verdict unsure = judge(inspections[0], "/");
  CHECK_FALSE(unsure.reason);
  CHECK(doubt_text(unsure.doubts) == "an input cannot be examined: a!: Input/output error");
  CHECK(judge(inspections[1], "/").reason.cause == RerunCause::input);
}

}  // namespace
}  // namespace packrun::resume
