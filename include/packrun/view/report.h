#pragma once

#include <string>
#include <string_view>

#include "packrun/view/snapshot.h"

// The web page of `packrun report` and `packrun dashboard`, and its data.
namespace packrun::view {

/// All that the page draws, as JSON. Its size has a bound that does not depend on the number of tasks.
std::string report_data(const Snapshot& snapshot);

/// An empty field matches any task.
struct TableQuery {
  std::string text;  ///< Part of the task's name, node or reason, in any case.
  std::string state;
  std::string step;
};

/// The page's table, as JSON: how many tasks match, and a row for each up to a size limit. Past the
/// limit, failed, running, largest, longest and retried tasks come first.
std::string table_data(const Snapshot& snapshot, const TableQuery& query);

/// web/page/page.html with its styles and scripts, and a place for the data. The build generates this.
std::string_view page_template();
/// One HTML file that needs nothing else. A `live` page goes on asking the dashboard for new data.
std::string report_page(std::string_view data, bool live);

}  // namespace packrun::view
