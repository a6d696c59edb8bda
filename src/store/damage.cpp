#include "packrun/store/damage.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "packrun/base/log.h"

namespace packrun::store {

void report_damage(Diagnostics& damage, std::string file, std::string problem, std::string fix) {
  const auto same = [&](const Diagnostic& known) { return known.file == file && known.problem == problem; };
  if (std::ranges::any_of(damage, same)) return;
  damage.push_back({.file = std::move(file),
                    .problem = std::move(problem),
                    .fix = std::move(fix),
                    .severity = Severity::warning});
}

void log_damage(const Diagnostics& damage) {
  static std::mutex mutex;
  static std::set<std::string> logged;
  const std::scoped_lock lock(mutex);
  for (const Diagnostic& diagnostic : damage) {
    if (const auto [text, is_new] = logged.insert(to_string(diagnostic)); is_new) log::warning(*text);
  }
}

}  // namespace packrun::store
