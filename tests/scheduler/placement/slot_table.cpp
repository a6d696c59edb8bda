#include "scheduler/placement/slot_table.h"

#include <algorithm>
#include <map>

#include "support/catch.h"

namespace packrun::scheduler {
namespace {

TEST_CASE("slots keep their values as the table grows, and an id is never used again") {
  SlotTable<int> table;
  std::map<SlotId, int> open;
  std::vector<SlotId> closed;
  for (int value = 0; value < 1000; ++value) {
    const SlotId id = table.add(value);
    // Every seventh stays, so later ids must step over them.
    if (value % 7 == 0) {
      open[id] = value;
    } else {
      table.erase(id);
      closed.push_back(id);
    }
  }
  std::map<SlotId, int> found;
  for (const SlotId id : table.ids()) found[id] = table.at(id);
  CHECK(open.size() == 143);
  CHECK((found == open));
  CHECK(std::none_of(closed.begin(), closed.end(), [&](SlotId id) { return table.find(id) != nullptr; }));
}

}  // namespace
}  // namespace packrun::scheduler
