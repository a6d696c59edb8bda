#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "packrun/base/environment.h"
#include "packrun/base/job_settings.h"
#include "packrun/batch/job_script.h"

namespace packrun::batch {

struct ScriptSyntax {
  std::string prefix;             ///< `#SBATCH`
  std::string example_directive;  ///< For error messages.
  bool has_long_options = false;
  std::size_t longest_job_name = 64;
  std::string memory_directive;  ///< The start of the line that asks for memory.
  std::string time_directive;
  Duration time_unit{};          ///< Time limits are rounded up to this.
  std::string export_directive;  ///< Passes the environment on to the job, where that is not the default.
  std::string after_export;      ///< Shell lines that complete what `export_directive` does.
  int default_queue_ahead = 0;
};

/// How one batch system's job scripts are written. job_script() does the part that all have in common.
class ScriptDialect {
 public:
  virtual ~ScriptDialect() = default;

  virtual ScriptSyntax syntax() const = 0;
  /// The directives that ask for `job`, without their prefix.
  virtual std::vector<std::string> directives(const JobRequest& job, const std::string& name) const = 0;
  /// directive_keys(), for a directive without its prefix.
  virtual std::vector<std::string> keys(std::string_view directive) const = 0;
  /// Adds packrun's directive to the user's of the same key. False if the user's replaces it instead.
  virtual bool merge(const std::string& /*ours*/, std::string& /*theirs*/) const { return false; }
  /// The `[job]` settings that variables such as SBATCH_ACCOUNT give.
  virtual JobSettings settings_in(const Environment& environment) const = 0;
  /// The variables that are set and would override one of the script's directives.
  virtual std::vector<std::string> overriding_variables(std::string_view, const Environment&) const {
    return {};
  }
};

/// Never null. With no known scheduler, as in `packrun check`, directives are read as PBS's.
std::unique_ptr<ScriptDialect> script_dialect(const std::string& scheduler);

}  // namespace packrun::batch
