#include "packrun/base/failure.h"

#include <fmt/core.h>

namespace packrun {

ExitStatus reporting_errors(const std::function<ExitStatus()>& action) {
  try {
    return action();
  } catch (const UserError& error) {
    fmt::print(stderr, "{}\n", error.what());
    return ExitStatus::bad_input;
  } catch (const SaveError& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return ExitStatus::cannot_save;
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return kOwnBug;
  }
}

}  // namespace packrun
