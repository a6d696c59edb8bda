#include <unistd.h>

#include <nlohmann/json.hpp>

#include "packrun/base/files.h"
#include "packrun/base/subprocess.h"
#include "packrun/base/text.h"
#include "packrun/doctor/doctor.h"
#include "packrun/node/capacity.h"

namespace packrun::doctor {

std::string probe_node(const std::string& folder) {
  const Environment environment = current_environment();
  // With no grant, the limit that is found is the kernel's own.
  const node::Capacity capacity =
      node::detect_capacity({.stated = {.gpus = 0}, .ranks = {node::own_rank_view(environment)}});
  const std::string file = resolve_path(folder, "probe-" + safe_file_name(host_name()));
  const bool has_links = write_file(file, "") && link(file.c_str(), (file + ".link").c_str()) == 0;
  const CommandResult type = run_command({"df", "--output=fstype", folder}, environment, 30s);
  const auto type_words = words(type.output);  // The heading, and then the type.
  const bool has_cgroup = capacity.info.memory_source.starts_with("cgroup");
  const nlohmann::json facts{
      {"cgroup_limit", has_cgroup ? capacity.info.memory_limit.count() : 0},
      {"fatal_oom_setting", capacity.fatal_oom_setting},
      {"file_system", type.succeeded() && !type_words.empty() ? type_words.back() : "unknown"},
      {"has_links", has_links}};
  return facts.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

}  // namespace packrun::doctor
