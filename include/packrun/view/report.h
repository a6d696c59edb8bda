#pragma once

#include <string>
#include <string_view>

#include "packrun/view/snapshot.h"

namespace packrun::view {

/// All that the page draws, as JSON. Its size has a bound that does not depend on the number of tasks.
std::string report_data(const Snapshot& snapshot);

/// An empty field matches any task.
struct TableQuery {
  std::string text;  ///< Part of the task's name, node or reason, in any case.
  std::string state;
  std::string step;
};

/// The page's table for just some tasks, by which the dashboard finds those that the bound left out.
std::string table_data(const Snapshot& snapshot, const TableQuery& query);

/// One HTML file that needs nothing else. A `live` page goes on asking the dashboard for new data.
std::string report_page(std::string_view data, bool live);

}  // namespace packrun::view
