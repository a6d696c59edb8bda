#pragma once

namespace packrun::cli {

/// Sends base/log.h's messages to standard error, a whole line at a time.
void set_up_logging(bool with_times);

}  // namespace packrun::cli
