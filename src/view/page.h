#pragma once

#include <string_view>

namespace packrun::view {

/// page/page.html with its styles and scripts in it, and a place for the data. The build makes this.
std::string_view page_template();

}  // namespace packrun::view
