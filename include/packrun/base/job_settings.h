#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace packrun {

/// One value of a `[job]` table, or the flag that overrides it, as text.
struct JobSetting {
  std::vector<std::string> values;  ///< One, except for keys that take a list.
  std::string file;                 ///< Where it was written: a file, or the flag's name.
  std::uint32_t line = 0;
};

/// Settings by key, such as `node_memory`. The workflow part reads them; the batch part gives them meaning.
using JobSettings = std::map<std::string, JobSetting>;

}  // namespace packrun
