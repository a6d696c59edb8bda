#include "packrun/protocol/messages.h"

#include "packrun/base/files.h"

namespace packrun::protocol {

std::string log_path(std::string_view step, std::string_view item) {
  std::string path = "logs/" + safe_file_name(step);
  if (!item.empty()) path += "/" + safe_file_name(item);
  return path + ".log";
}

}  // namespace packrun::protocol
