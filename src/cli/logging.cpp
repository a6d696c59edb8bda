#include "cli/logging.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <memory>
#include <string>

#include "packrun/base/log.h"

namespace packrun::cli {

void set_up_logging(bool with_times) {
  auto logger =
      std::make_shared<spdlog::logger>("packrun", std::make_shared<spdlog::sinks::stderr_sink_st>());
  logger->set_pattern(with_times ? "%Y-%m-%d %H:%M:%S %v" : "%v");
  log::set_sink([logger](log::Level level, std::string_view message) {
    std::string label = level == log::Level::error     ? "error: "
                        : level == log::Level::warning ? "warning: "
                                                       : "";
    // A diagnostic has its label already, after its file and line.
    if (message.substr(0, message.find('\n')).find(label) != std::string_view::npos) label.clear();
    const std::string line = label.append(message);
    logger->log(spdlog::level::info, spdlog::string_view_t(line));
  });
}

}  // namespace packrun::cli
