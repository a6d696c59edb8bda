#pragma once

#include <string>
#include <vector>

namespace packrun::workflow {

enum class Section { top, items, chunks, step, job, named_job };

/// Every key that a table of this kind may hold.
const std::vector<std::string>& keys_of(Section section);

/// What to tell someone who wrote `key` where it is not known.
std::string fix_for_unknown_key(const std::string& key, Section section);

}  // namespace packrun::workflow
