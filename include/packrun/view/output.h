#pragma once

#include <functional>
#include <string_view>

namespace packrun::view {

/// Takes a long result piece by piece.
using Output = std::function<void(std::string_view)>;

}  // namespace packrun::view
