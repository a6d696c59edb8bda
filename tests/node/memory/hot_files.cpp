#include "node/memory/hot_files.h"

#include <catch2/catch.hpp>

using namespace packrun;
using namespace packrun::node;

namespace {

constexpr StepId kAlign{0}, kUnrelated{1};

/// Three tasks of 1G, of which the first is the oldest.
std::vector<SlotMappings> mapping(const std::vector<std::string>& paths, Bytes size, Bytes read) {
  std::vector<SlotMappings> slots;
  slots.reserve(paths.size());
  for (const std::string& path : paths)
    slots.push_back(
        {id_at<SlotId>(slots.size()), kAlign, gib(1), 1min - 1s * std::ssize(slots), {{{path, size}}, read}});
  return slots;
}

}  // namespace

TEST_CASE("a shared index that is read again and again counts once, and the youngest tasks make room") {
  HotFiles hot;
  const auto found = hot.examine(mapping({"index", "index", "index"}, gib(4), gib(2)), gib(3), gib(6));
  CHECK(found.value_or(HotFiles::Thrashing{}).to_stop == std::vector{SlotId{2}});
  CHECK(hot.needed_by({kAlign, kAlign, kUnrelated}) == gib(4));
  CHECK(hot.needed_by({kUnrelated}) == Bytes{});
}

TEST_CASE("files that each task has to itself count for each") {
  HotFiles hot;
  const auto found = hot.examine(mapping({"a", "b", "c"}, gib(2), gib(3)), gib(3), gib(6));
  CHECK(found.value_or(HotFiles::Thrashing{}).to_stop.size() == 1);
  CHECK(hot.needed_by({kAlign, kAlign}) == gib(4));
}

TEST_CASE("files that are read once, that fit, or that never could fit are free") {
  HotFiles hot;
  CHECK_FALSE(hot.examine(mapping({"a", "b", "c"}, gib(2), gib(2)), gib(3), gib(6)));
  CHECK_FALSE(hot.examine(mapping({"index", "index", "index"}, gib(2), gib(9)), gib(3), gib(6)));
  CHECK_FALSE(hot.examine(mapping({"index", "index", "index"}, gib(6), gib(60)), gib(3), gib(6)));
  CHECK(hot.empty());
}
