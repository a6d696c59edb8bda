#pragma once

#include <string>
#include <string_view>

#include "packrun/view/snapshot.h"

namespace packrun::view {

/// All that the page draws, as JSON. Its size has a bound that does not depend on the number of tasks.
std::string report_data(const Snapshot& snapshot);
/// The rows of the page's table whose task, node or reason holds `text`, for tasks that the bound left out.
/// An empty `state` or `step` matches any.
std::string search_data(const Snapshot& snapshot, std::string_view text, std::string_view state,
                        std::string_view step);

/// One HTML file that needs nothing else. A `live` page goes on asking the dashboard for new data.
std::string report_page(std::string_view data, bool live);

}  // namespace packrun::view
