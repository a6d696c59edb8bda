#include "name_filter.h"

#include "packrun/base/text.h"

namespace packrun {

void NameFilter::add(std::string_view name) {
  const auto [number, is_new] = names_.add(name);
  if (!is_new) return;
  matched_.push_back(false);
  if (name.find_first_of("*?[") != std::string_view::npos) wildcards_.push_back(number);
}

bool NameFilter::matches(std::string_view id) {
  const auto exact = names_.find(id);
  bool any = exact.has_value();
  if (exact) matched_[*exact] = true;
  for (const std::uint32_t number : wildcards_) {
    if ((!any || !matched_[number]) && wildcard_match(names_[number], id)) matched_[number] = any = true;
  }
  return any;
}

std::vector<std::string> NameFilter::unmatched() const {
  std::vector<std::string> names;
  for (std::uint32_t number = 0; number < names_.size(); ++number) {
    if (!matched_[number]) names.emplace_back(names_[number]);
  }
  return names;
}

}  // namespace packrun
