#pragma once

#include <string>
#include <string_view>

#include "packrun/base/units.h"

namespace packrun::batch {

/// One word of a directive, quoted where needed.
std::string directive_word(std::string_view text);
/// `512M` or `4gb`. Rounded up to a mebibyte, since zero would ask for the whole node.
std::string size_text(Bytes size, std::string_view mega, std::string_view giga);
/// `HH:MM:SS`
std::string clock_text(std::chrono::seconds time);

}  // namespace packrun::batch
