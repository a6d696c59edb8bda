#pragma once

#include <functional>
#include <map>
#include <string>

namespace chunked_std {

using Variables = std::map<std::string, std::string>;

/// The loop of a persistent command: a task's variables arrive as a line of JSON on standard input, and
/// `ok` or `fail` leaves on descriptor 3. An exception from `run` fails that task alone.
void serve(const std::function<void(const Variables&)>& run);

}  // namespace chunked_std
